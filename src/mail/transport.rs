//! Sends a mail by SMTP, or writes it to a folder.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use lettre::message::header::{ContentTransferEncoding, ContentType};
use lettre::message::{Body, Mailbox, SinglePart};
use lettre::transport::smtp::client::{Certificate, Tls, TlsParameters};
use lettre::{Address, AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor};
use tempfile::NamedTempFile;

use super::text::Text;
use crate::config::{Mail, MailTransport, Smtp, SmtpSecurity};

/// For the whole exchange with the server.
const TIMEOUT: Duration = Duration::from_secs(15);
const LONGEST_ERROR: usize = 500;

pub struct Mailer {
    from: Mailbox,
    way: Way,
}

enum Way {
    Smtp(Box<AsyncSmtpTransport<Tokio1Executor>>),
    Folder(PathBuf),
}

pub struct SendError {
    pub message: String,
    /// Another try would fail in the same way.
    pub is_permanent: bool,
}

impl SendError {
    fn new(error: impl ToString, is_permanent: bool) -> Self {
        Self { message: error.to_string(), is_permanent }
    }
}

impl Mailer {
    pub fn new(mail: &Mail) -> anyhow::Result<Self> {
        let way = match &mail.transport {
            MailTransport::Smtp(server) => Way::Smtp(Box::new(smtp(server).context("mail.smtp")?)),
            MailTransport::Folder(folder) => Way::Folder(folder.clone()),
        };
        Ok(Self { from: mail.from.clone(), way })
    }

    /// `id` is the same on every try.
    pub async fn send(
        &self,
        id: &str,
        to: &str,
        reply_to: Option<&Address>,
        text: &Text,
    ) -> Result<(), SendError> {
        let address: Address =
            to.parse().map_err(|_| SendError::new("the reader's address is not valid", true))?;
        let mut head = Message::builder()
            .from(self.from.clone())
            .to(address.into())
            .subject(&text.subject)
            .message_id(Some(format!("<{id}@{}>", self.from.email.domain())));
        if let Some(address) = reply_to {
            head = head.reply_to(address.clone().into());
        }
        let body = match self.way {
            Way::Smtp(_) => Body::new(text.body.clone()),
            // Not encoded, so that its link can be copied from the file.
            Way::Folder(_) => Body::dangerous_pre_encoded(
                text.body.replace('\n', "\r\n").into(),
                ContentTransferEncoding::EightBit,
            ),
        };
        let message = head.singlepart(SinglePart::builder().header(ContentType::TEXT_PLAIN).body(body));
        self.deliver(id, message.map_err(|error| SendError::new(error, true))?).await.map_err(|error| {
            // A server's refusal may quote the mail, or the address, which erasure could not find here.
            let hidden = text.secrets.iter().cloned().chain([to.to_owned(), to.to_lowercase()]);
            let message = hidden.fold(error.message, |message, secret| message.replace(&secret, "…"));
            SendError {
                message: message.chars().filter(|c| !c.is_control()).take(LONGEST_ERROR).collect(),
                ..error
            }
        })
    }

    async fn deliver(&self, id: &str, message: Message) -> Result<(), SendError> {
        match &self.way {
            Way::Smtp(server) => match tokio::time::timeout(TIMEOUT, server.send(message)).await {
                Ok(sent) => sent.map(drop).map_err(|error| SendError::new(&error, is_about_the_mail(&error))),
                Err(_) => Err(SendError::new(format!("no answer within {} s", TIMEOUT.as_secs()), false)),
            },
            Way::Folder(folder) => {
                let (folder, name) = (folder.clone(), format!("{id}.eml"));
                let written =
                    tokio::task::spawn_blocking(move || write(&folder, &name, &message.formatted())).await;
                written.map_err(std::io::Error::from).flatten().map_err(|error| SendError::new(error, false))
            }
        }
    }
}

/// The replies 550 to 559 refuse this mail or its reader. A wrong password, say, can be put right.
fn is_about_the_mail(error: &lettre::transport::smtp::Error) -> bool {
    error.status().is_some_and(|code| (550..560).contains(&u16::from(code)))
}

fn smtp(server: &Smtp) -> anyhow::Result<AsyncSmtpTransport<Tokio1Executor>> {
    let parameters = || {
        let mut parameters = TlsParameters::builder(server.host.clone());
        for certificate in server.authorities.certificates() {
            parameters = parameters.add_root_certificate(Certificate::from_der(certificate.to_vec())?);
        }
        parameters.build()
    };
    let tls = match server.security {
        SmtpSecurity::Tls => Tls::Wrapper(parameters()?),
        SmtpSecurity::StartTls => Tls::Required(parameters()?),
        SmtpSecurity::Plain => Tls::None,
    };
    let builder =
        AsyncSmtpTransport::<Tokio1Executor>::builder_dangerous(&server.host).port(server.port).tls(tls);
    Ok(match server.login.clone() {
        Some(login) => builder.credentials(login.into()).build(),
        None => builder.build(),
    })
}

/// The file appears whole, and only its owner can read it.
fn write(folder: &Path, name: &str, message: &[u8]) -> std::io::Result<()> {
    std::fs::create_dir_all(folder)?;
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(message)?;
    file.persist(folder.join(name))?;
    Ok(())
}
