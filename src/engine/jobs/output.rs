//! A job's result and rows, as pages in the archive.
//!
//! They name items, so they are sealed once more, under a key of the collection that they came
//! from. Where its owner holds that collection's key, the master key alone does not open them.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::crypto::{self, Key};
use crate::engine::archive::Archive;
use crate::engine::{Collection, Error, Result};

/// A page of rows ends with the first that passes this.
const PAGE_BYTES: usize = 512 << 10;

#[derive(Serialize, Deserialize)]
struct Page {
    sealed: String,
}

/// Page 0 is the result, and the others are lines of JSON.
pub struct JobOutput {
    archive: Archive,
    key: Key,
    prefix: String,
}

pub(in crate::engine) fn page_prefix(job_id: &str) -> String {
    format!("page {job_id} ")
}

impl JobOutput {
    /// With no `source`, the job read no collection.
    pub(in crate::engine) fn new(
        archive: Archive,
        job_id: &str,
        source: Option<&Collection>,
    ) -> Self {
        let key = source.unwrap_or(&archive.0).manifest.keys.hash.derive("nearveil 1 job output");
        Self { archive, key, prefix: page_prefix(job_id) }
    }

    pub(in crate::engine) fn write<R: Serialize>(
        &self,
        result: &impl Serialize,
        rows: impl IntoIterator<Item = R>,
    ) -> Result<()> {
        self.put_page(0, serde_json::to_vec(result).expect("a result is JSON"))?;
        let mut rows = rows.into_iter().peekable();
        for number in 1.. {
            let mut page = Vec::new();
            while let Some(row) = rows.next_if(|_| page.len() < PAGE_BYTES) {
                serde_json::to_writer(&mut page, &row).expect("a row is JSON");
                page.push(b'\n');
            }
            if page.is_empty() {
                break;
            }
            self.put_page(number, page)?;
        }
        Ok(())
    }

    pub(in crate::engine) fn put_page(&self, number: usize, mut text: Vec<u8>) -> Result<()> {
        let name = format!("{}{number}", self.prefix);
        crypto::seal(&self.key, name.as_bytes(), &mut text);
        self.archive.put(&name, &Page { sealed: BASE64.encode(text) })
    }

    pub(in crate::engine) fn page(&self, number: usize) -> Result<Option<Vec<u8>>> {
        let name = format!("{}{number}", self.prefix);
        let Some(Page { sealed }) = self.archive.get(&name)? else { return Ok(None) };
        let mut sealed = BASE64.decode(sealed).unwrap_or_default();
        let text = crypto::open(&self.key, name.as_bytes(), &mut sealed);
        Ok(Some(text.map_err(|_| Error::damaged("a job's output is unreadable"))?.to_vec()))
    }

    pub fn result<T: DeserializeOwned>(&self) -> Result<T> {
        let text = self.page(0)?.ok_or(Error::NoSuchJob)?;
        serde_json::from_slice(&text).map_err(|_| Error::damaged("a job's result is unreadable"))
    }

    /// The rows, many lines at a time. If the job is removed meanwhile, they end in an error.
    pub fn into_rows(self) -> impl Iterator<Item = Result<Vec<u8>>> {
        (1..).map_while(move |number| match self.page(number) {
            Ok(None) if !self.archive.has(&format!("{}0", self.prefix)) => {
                Some(Err(Error::NoSuchJob))
            }
            page => page.transpose(),
        })
    }
}
