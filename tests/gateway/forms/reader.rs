//! Someone at the console or the portal. A [`Page`] that a test keeps is a tab that stays open.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use parking_lot::Mutex;
use reqwest::{Client, RequestBuilder};

use super::*;

pub struct Reader {
    client: Client,
    server: SocketAddr,
    pub home: &'static str,
    pub cookies: Mutex<BTreeMap<String, String>>,
}

impl Reader {
    fn new(server: SocketAddr, home: &'static str) -> Self {
        Self { client: http_client(), server, home, cookies: Mutex::default() }
    }

    /// At the portal, and not signed in.
    pub fn stranger(gateway: &Gateway) -> Self {
        Self::new(gateway.listen, "/_paystile/")
    }

    pub fn stranger_at_console(gateway: &Gateway) -> Self {
        Self::new(gateway.admin_listen, "/console/")
    }

    pub async fn portal(gateway: &Gateway, key: &str) -> Self {
        let reader = Self::stranger(gateway);
        reader.sign_in(key).await;
        reader
    }

    pub async fn console(gateway: &Gateway) -> Self {
        Self::operator(gateway, ADMIN_TOKEN).await
    }

    pub async fn operator(gateway: &Gateway, token: &str) -> Self {
        let reader = Self::stranger_at_console(gateway);
        reader.sign_in(token).await;
        reader
    }

    /// With a copy of the cookies, at the same area of another node or of this one.
    pub fn copy_at(&self, gateway: &Gateway) -> Self {
        let copy =
            if self.is_at_console() { Self::stranger_at_console(gateway) } else { Self::stranger(gateway) };
        Self { cookies: self.cookies.lock().clone().into(), ..copy }
    }

    fn is_at_console(&self) -> bool {
        self.home == "/console/"
    }

    /// `secret` is a token or a key.
    pub async fn sign_in_form(&self, secret: &str) -> Form {
        self.open("sign-in")
            .await
            .button("Sign in")
            .with(if self.is_at_console() { "token" } else { "key" }, secret)
    }

    pub async fn sign_in(&self, secret: &str) -> Page {
        let page = self.send(&self.sign_in_form(secret).await).await;
        page.assert_shows(200, &["Sign out"]);
        page
    }

    /// Follows redirects. An address without a leading slash is within the area.
    pub async fn open(&self, address: &str) -> Page {
        let mut address =
            if address.starts_with('/') { address.to_owned() } else { format!("{}{address}", self.home) };
        for _ in 0..5 {
            assert!(address.starts_with(self.home), "{address} is outside {}", self.home);
            let answer = self.fetch(self.request(Method::GET, &address)).await;
            match answer.header("location") {
                Some(location) => location.clone_into(&mut address),
                None => return Page { address, answer },
            }
        }
        panic!("the redirects never end: {address}")
    }

    /// Returns the page that the form leads to. No form may be answered with a page that a reload would post again.
    pub async fn send(&self, form: &Form) -> Page {
        if !form.posts {
            return self.open(&format!("{}?{}", form.action, encoded(form))).await;
        }
        let answer = self.post(form).await;
        assert_eq!(answer.status, 303, "{}: {}", form.action, words(answer.text()));
        self.open(answer.header("location").unwrap()).await
    }

    /// Sends a form that asks first, and says yes.
    pub async fn confirm(&self, form: &Form) -> Page {
        self.send(&self.send(form).await.button("Yes, go ahead")).await
    }

    /// Does not follow the redirect.
    pub async fn post(&self, form: &Form) -> Answer {
        let request = self.request(Method::POST, &form.action).header("Sec-Fetch-Site", "same-origin");
        self.fetch(request.header("Content-Type", "application/x-www-form-urlencoded").body(encoded(form)))
            .await
    }

    fn request(&self, method: Method, address: &str) -> RequestBuilder {
        let cookies =
            Vec::from_iter(self.cookies.lock().iter().map(|(name, value)| format!("{name}={value}")));
        let request = self.client.request(method, format!("http://{}{address}", self.server));
        request.header("Accept", "text/html").header("Cookie", cookies.join("; "))
    }

    async fn fetch(&self, request: RequestBuilder) -> Answer {
        let answer = request.fetch().await;
        for cookie in answer.header_values("set-cookie") {
            assert!(
                cookie.contains(&format!("; Path={};", self.home)) && cookie.contains("; HttpOnly"),
                "{cookie}"
            );
            let (name, value) = cookie.split(';').next().unwrap().split_once('=').unwrap();
            if cookie.contains("; Max-Age=0;") {
                self.cookies.lock().remove(name);
            } else {
                self.cookies.lock().insert(name.to_owned(), value.to_owned());
            }
        }
        answer
    }
}

fn encoded(form: &Form) -> String {
    serde_urlencoded::to_string(&form.fields).unwrap()
}
