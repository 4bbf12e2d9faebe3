//! Reads the .eml files of a mail folder.

use std::fs;
use std::path::Path;

#[derive(Debug)]
pub struct Mail {
    /// Names are in lower case, and values are unfolded.
    pub headers: Vec<(String, String)>,
    pub body: String,
}

impl Mail {
    /// Reads the folder's mail and deletes it.
    pub fn take_from(folder: &Path) -> Vec<Self> {
        let files = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
        let take = |file| {
            let mail = Self::parse(&fs::read_to_string(&file).unwrap());
            fs::remove_file(&file).unwrap();
            mail
        };
        files.filter(|file| file.extension().is_some_and(|extension| extension == "eml")).map(take).collect()
    }

    fn parse(file: &str) -> Self {
        let (head, body) = file.split_once("\r\n\r\n").expect(file);
        let header = |line: &str| {
            let (name, value) = line.split_once(':').expect(file);
            (name.to_lowercase(), value.trim().to_owned())
        };
        Self { headers: head.replace("\r\n ", " ").lines().map(header).collect(), body: body.to_owned() }
    }

    #[track_caller]
    pub fn header(&self, name: &str) -> &str {
        let values = Vec::from_iter(self.headers.iter().filter(|header| header.0 == name));
        assert_eq!(values.len(), 1, "{name} in {self:?}");
        &values[0].1
    }

    pub fn to(&self) -> &str {
        self.header("to")
    }

    /// The secret of each link to `page` of the portal.
    pub fn tickets(&self, page: &str) -> Vec<String> {
        let start = format!("/_paystile/{page}?ticket=");
        self.body.split_whitespace().filter_map(|word| Some(word.split_once(&start)?.1.to_owned())).collect()
    }

    #[track_caller]
    pub fn ticket(&self, page: &str) -> String {
        let mut tickets = self.tickets(page);
        assert_eq!(tickets.len(), 1, "links to {page} in {self:?}");
        tickets.remove(0)
    }
}
