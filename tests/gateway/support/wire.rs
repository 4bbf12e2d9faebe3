//! HTTP/1.1 framing for the mock upstream and the raw client, which must see bytes as they were sent.

use std::io;

use http::{HeaderMap, HeaderName, HeaderValue};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

pub struct Head {
    /// Method, target and version; or version, status and reason.
    pub first_line: Vec<String>,
    pub headers: HeaderMap,
}

pub async fn read_head(reader: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Head> {
    let first_line = read_line(reader).await?.splitn(3, ' ').map(str::to_owned).collect();
    let mut headers = HeaderMap::new();
    while let Some((name, value)) = read_line(reader).await?.split_once(':') {
        headers.append(HeaderName::try_from(name).unwrap(), HeaderValue::try_from(value.trim()).unwrap());
    }
    Ok(Head { first_line, headers })
}

/// A body that stops short of its declared end is an error.
pub async fn read_body(reader: &mut (impl AsyncBufRead + Unpin), headers: &HeaderMap) -> io::Result<Vec<u8>> {
    if !headers.contains_key("transfer-encoding") {
        let length =
            headers.get("content-length").map_or(0, |value| value.to_str().unwrap().parse().unwrap());
        return read_exactly(reader, length).await;
    }
    let mut body = Vec::new();
    loop {
        let length = usize::from_str_radix(&read_line(reader).await?, 16).unwrap();
        body.append(&mut read_exactly(reader, length).await?);
        read_line(reader).await?;
        if length == 0 {
            return Ok(body);
        }
    }
}

/// An empty chunk ends the body.
pub fn chunk(data: &[u8]) -> Vec<u8> {
    [format!("{:x}\r\n", data.len()).as_bytes(), data, b"\r\n"].concat()
}

async fn read_exactly(reader: &mut (impl AsyncBufRead + Unpin), length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length];
    reader.read_exact(&mut bytes).await?;
    Ok(bytes)
}

async fn read_line(reader: &mut (impl AsyncBufRead + Unpin)) -> io::Result<String> {
    let mut line = String::new();
    reader.read_line(&mut line).await?;
    line.strip_suffix("\r\n").map(str::to_owned).ok_or(io::ErrorKind::UnexpectedEof.into())
}
