//! Reads a page of Azure's listing of blobs.

use chrono::DateTime;
use percent_encoding::percent_decode_str;
use serde::Deserialize;

use crate::cloud::listing::{Object, Page};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Blobs {
    #[serde(rename = "Blobs")]
    pub(super) entries: Entries,
    pub(super) next_marker: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Entries {
    #[serde(default, rename = "Blob")]
    pub(super) blobs: Vec<Blob>,
    #[serde(default, rename = "BlobPrefix")]
    folders: Vec<Folder>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Blob {
    pub(super) name: Name,
    pub(super) version_id: Option<String>,
    #[serde(default)]
    pub(super) is_current_version: bool,
    /// Whether soft delete keeps it.
    #[serde(default)]
    pub(super) deleted: bool,
    properties: Properties,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Folder {
    name: Name,
}

#[derive(Deserialize)]
pub(super) struct Name {
    /// Set if it has a character that XML does not allow.
    #[serde(default, rename = "@Encoded")]
    is_encoded: bool,
    #[serde(rename = "$text")]
    text: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Properties {
    #[serde(rename = "Last-Modified")]
    last_modified: String,
    #[serde(rename = "Content-Length")]
    size: u64,
    #[serde(default)]
    etag: String,
    #[serde(default)]
    resource_type: String,
}

impl Name {
    pub(super) fn key(&self) -> String {
        if self.is_encoded {
            percent_decode_str(&self.text).decode_utf8_lossy().into()
        } else {
            self.text.clone()
        }
    }
}

impl Blobs {
    pub(super) fn parse(body: &[u8]) -> Result<Self, String> {
        let mut page: Self = quick_xml::de::from_reader(body).map_err(|error| error.to_string())?;
        page.next_marker.take_if(|marker| marker.is_empty());
        Ok(page)
    }

    pub(super) fn into_page(self) -> Result<Page, String> {
        let object = |Blob { name, properties, .. }: Blob| {
            let time = DateTime::parse_from_rfc2822(&properties.last_modified);
            let last_modified = time.map_err(|error| error.to_string())?.into();
            // Data Lake lists a folder as an empty blob, which thus becomes a folder's marker.
            let slash = if properties.resource_type == "directory" { "/" } else { "" };
            let (key, size, e_tag) = (name.key() + slash, properties.size, properties.etag);
            Ok(Object { key, size, last_modified, e_tag })
        };
        Ok(Page {
            objects: self.entries.blobs.into_iter().map(object).collect::<Result<_, String>>()?,
            folders: self.entries.folders.iter().map(|folder| folder.name.key()).collect(),
            next: self.next_marker,
        })
    }
}
