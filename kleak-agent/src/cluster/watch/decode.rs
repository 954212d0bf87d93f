//! Reads the server's JSON one object at a time, so that memory does not follow the size of an answer.

use std::fmt;

use anyhow::{Result, bail, ensure};
use futures_util::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, io::copy_buf};
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::cluster::objects::Metadata;

/// etcd stores no object of more than 1.5 MiB, and a Service's JSON is about twice as long as what it stores.
const LARGEST_OBJECT: usize = 4 << 20;
/// Fifty times the Services that Kubernetes is tested with. A longer list is taken to have no end.
pub const MAX_PAGES: u32 = 1000;

/// The least that is read at once. The object that lies across its end is parsed twice.
const READ_AHEAD: usize = 64 << 10;

/// An answer that is not worth asking for again.
#[derive(Debug)]
pub enum TooLarge {
    Object,
    List,
}

impl fmt::Display for TooLarge {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Object => write!(formatter, "an object exceeds {} MiB", LARGEST_OBJECT >> 20),
            Self::List => write!(formatter, "the list exceeds {MAX_PAGES} pages"),
        }
    }
}

/// A buffer of the full size from the start. Its untouched pages cost no memory, while a vector that grows leaves its
/// earlier copies resident.
fn buffer() -> Vec<u8> {
    Vec::with_capacity(LARGEST_OBJECT)
}

/// The next event of a watch, unless it has ended.
pub async fn line<T: DeserializeOwned>(answer: impl AsyncBufRead + Unpin) -> Result<Option<T>> {
    let mut line = buffer();
    answer.take(LARGEST_OBJECT as u64).read_until(b'\n', &mut line).await?;
    ensure!(line.len() < LARGEST_OBJECT, TooLarge::Object);
    Ok(if line.is_empty() { None } else { Some(serde_json::from_slice(&line)?) })
}

/// Shows `visit` each item of a list, and returns the list's own metadata.
///
/// A page is not held whole, since a server or a proxy may ignore the limit, and 500 objects can be large.
pub async fn list<T: DeserializeOwned>(
    answer: impl AsyncBufRead + Unpin,
    mut visit: impl FnMut(T),
) -> Result<Metadata> {
    let (mut json, mut metadata) = (Json { answer, buffer: buffer(), consumed: 0 }, Metadata::default());
    json.expect(b'{').await?;
    while !json.skip(b'}').await? {
        let key: String = json.value().await?;
        json.expect(b':').await?;
        match key.as_str() {
            "metadata" => metadata = json.value().await?,
            // An empty list may have `null` here.
            "items" if json.skip(b'[').await? => {
                while !json.skip(b']').await? {
                    visit(json.value().await?);
                    json.skip(b',').await?;
                }
            }
            _ => drop(json.value::<IgnoredAny>().await?),
        }
        json.skip(b',').await?;
    }
    ensure!(!metadata.resource_version.is_empty(), "the answer is no list, for it has no resourceVersion");
    // Read to the end: only then is a compressed answer's checksum verified, and the connection free for the next page.
    json.read_more().await?;
    Ok(metadata)
}

/// serde cannot wait for input in the middle of a value. So it is given one value at a time, and starts again
/// where the buffer ended too soon.
struct Json<R> {
    answer: R,
    buffer: Vec<u8>,
    consumed: usize,
}

impl<R: AsyncBufRead + Unpin> Json<R> {
    /// Doubles what is unconsumed, so that a large value takes few attempts. Says whether any more came.
    async fn read_more(&mut self) -> Result<bool> {
        self.buffer.drain(..std::mem::take(&mut self.consumed));
        let held = self.buffer.len();
        ensure!(held < LARGEST_OBJECT, TooLarge::Object);
        let wanted = held.max(READ_AHEAD).min(LARGEST_OBJECT - held);
        // A fast server never makes this task wait, and others share its thread.
        tokio::task::yield_now().await;
        Ok(copy_buf((&mut self.answer).take(wanted as u64), &mut self.buffer).await? > 0)
    }

    /// Steps over `mark` if it comes next, and says whether it did.
    async fn skip(&mut self, mark: u8) -> Result<bool> {
        loop {
            if let Some((next, rest)) = self.buffer[self.consumed..].trim_ascii_start().split_first() {
                if *next == mark {
                    self.consumed = self.buffer.len() - rest.len();
                }
                return Ok(*next == mark);
            }
            ensure!(self.read_more().await?, "the list is cut short");
        }
    }

    async fn expect(&mut self, mark: u8) -> Result<()> {
        ensure!(self.skip(mark).await?, "the answer is no list, for it lacks a `{}`", char::from(mark));
        Ok(())
    }

    async fn value<T: DeserializeOwned>(&mut self) -> Result<T> {
        loop {
            let mut values = serde_json::Deserializer::from_slice(&self.buffer[self.consumed..]).into_iter();
            match values.next() {
                Some(Ok(value)) => {
                    self.consumed += values.byte_offset();
                    return Ok(value);
                }
                Some(Err(error)) if !error.is_eof() => bail!(error),
                _ => {}
            }
            ensure!(self.read_more().await?, "the list is cut short");
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    async fn items(text: &str) -> Result<Vec<Value>> {
        let mut items = Vec::new();
        list(text.as_bytes(), |item| items.push(item)).await.map(|_| items)
    }

    #[tokio::test]
    async fn a_list_reads_the_same_wherever_the_buffer_ends_and_is_an_error_wherever_it_is_cut() {
        let item = json!({"name": "é \" ] }", "port": 443, "other": [null, true, -1.5e3]});
        let whole = json!({"items": [item, item], "kind": "List", "metadata": {"resourceVersion": "7"}});
        let text = serde_json::to_string_pretty(&whole).unwrap();
        for cut in 0..text.len() {
            let shifted = " ".repeat(READ_AHEAD - cut) + &text;
            assert_eq!(items(&shifted).await.unwrap(), [item.clone(), item.clone()], "{cut}");
            assert!(list(&text.as_bytes()[..cut], |_: Value| {}).await.is_err(), "{cut}");
        }
    }

    #[tokio::test]
    async fn an_empty_list_is_one_and_a_page_of_a_proxy_is_none() {
        assert!(items(r#"{"metadata":{"resourceVersion":"7"},"items":null}"#).await.unwrap().is_empty());
        for text in ["<html>", "{}", r#"{"message":"please log in"}"#] {
            assert!(items(text).await.unwrap_err().to_string().contains("no list"), "{text}");
        }
    }
}
