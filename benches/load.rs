//! A closed-loop load generator for HTTP and RESP servers on the loopback address.
//!
//! Each connection sends a prebuilt request, reads the whole reply, and sends the next. One
//! client for every server keeps the client's cost out of a comparison.

use std::io::{self, Error};
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use clap::{CommandFactory, Parser, ValueEnum};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

/// How long after the end a server may take over its last replies.
const PATIENCE: Duration = Duration::from_secs(60);

static STOP: AtomicBool = AtomicBool::new(false);

/// Sends requests to a port of 127.0.0.1, and prints the rate and the latency as JSON.
#[derive(Parser)]
struct Arguments {
    /// Whole requests, each after its length as a little-endian u32. They are sent in rotation.
    requests: Option<PathBuf>,
    #[arg(long, default_value_t = 7420)]
    port: u16,
    #[arg(long, value_enum, default_value_t = Protocol::Http)]
    protocol: Protocol,
    #[arg(long, default_value_t = 16)]
    connections: usize,
    #[arg(long, default_value_t = 3.0)]
    seconds: f64,
    /// Stop early when standard input closes.
    #[arg(long)]
    until_eof: bool,
    /// Passed by `cargo bench`.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Protocol {
    Http,
    Resp,
}

struct Connection {
    stream: BufReader<TcpStream>,
    scratch: Vec<u8>,
}

impl Connection {
    async fn open(port: u16) -> io::Result<Self> {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
        stream.set_nodelay(true)?;
        Ok(Self { stream: BufReader::new(stream), scratch: Vec::new() })
    }

    /// A reply that is not a success is an error, since refusals would pass for speed.
    async fn exchange(&mut self, protocol: Protocol, request: &[u8]) -> io::Result<()> {
        self.stream.write_all(request).await?;
        match protocol {
            Protocol::Http => self.read_http().await,
            Protocol::Resp => self.read_resp().await,
        }
    }

    async fn read_http(&mut self) -> io::Result<()> {
        let status = self.line().await?;
        if !status.starts_with("HTTP/1.1 200") {
            return Err(Error::other(format!("the server said {status}")));
        }
        let mut length = None;
        while let Some((name, value)) = self.line().await?.split_once(':') {
            if name.eq_ignore_ascii_case("content-length") {
                length = Some(number(value)?);
            }
        }
        self.skip(length.ok_or_else(|| Error::other("a reply has no Content-Length"))?).await
    }

    async fn read_resp(&mut self) -> io::Result<()> {
        let mut values = 1;
        while values > 0 {
            values -= 1;
            let line = self.line().await?;
            match line.split_at_checked(1) {
                Some(("*", count)) => values += number(count)?,
                Some(("$", length)) => {
                    let length = number(length)?;
                    self.skip(length + "\r\n".len()).await?;
                }
                Some(("+" | ":", _)) => {}
                _ => return Err(Error::other(format!("the server said {line}"))),
            }
        }
        Ok(())
    }

    async fn line(&mut self) -> io::Result<&str> {
        self.scratch.clear();
        if self.stream.read_until(b'\n', &mut self.scratch).await? == 0 {
            return Err(Error::other("the server closed a connection"));
        }
        str::from_utf8(self.scratch.trim_ascii_end()).map_err(Error::other)
    }

    async fn skip(&mut self, bytes: usize) -> io::Result<()> {
        self.scratch.resize(bytes, 0);
        self.stream.read_exact(&mut self.scratch).await.map(drop)
    }
}

fn number(text: &str) -> io::Result<usize> {
    text.trim().parse().map_err(Error::other)
}

fn split_requests(mut file: &[u8]) -> io::Result<Vec<&[u8]>> {
    let mut requests = Vec::new();
    while let Some((length, rest)) = file.split_first_chunk() {
        let split = rest.split_at_checked(u32::from_le_bytes(*length) as usize);
        let (request, rest) = split.ok_or_else(|| Error::other("a request is cut short"))?;
        requests.push(request);
        file = rest;
    }
    Ok(requests)
}

/// The latency of every request, and the time that they took together.
async fn drive(
    arguments: &Arguments,
    requests: &'static [&'static [u8]],
) -> io::Result<(Vec<Duration>, Duration)> {
    let &Arguments { port, protocol, connections: count, seconds, .. } = arguments;
    let limit = Duration::try_from_secs_f64(seconds).map_err(Error::other)?;
    let mut connections = Vec::new();
    for _ in 0..count {
        connections.push(Connection::open(port).await?);
    }
    let start = Instant::now();
    let mut tasks = JoinSet::new();
    for (place, mut connection) in connections.into_iter().enumerate() {
        tasks.spawn(async move {
            let mut latencies = Vec::new();
            for request in requests.iter().cycle().skip(place * requests.len() / count) {
                let sent = Instant::now();
                if sent - start >= limit || STOP.load(Ordering::Relaxed) {
                    break;
                }
                connection.exchange(protocol, request).await?;
                latencies.push(sent.elapsed());
            }
            io::Result::Ok(latencies)
        });
    }
    let outcomes = tokio::time::timeout(limit + PATIENCE, tasks.join_all()).await?;
    let elapsed = start.elapsed();
    Ok((outcomes.into_iter().collect::<io::Result<Vec<_>>>()?.concat(), elapsed))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> io::Result<()> {
    let arguments = Arguments::parse();
    let Some(path) = &arguments.requests else {
        // A bare `cargo bench`, or `cargo test --all-targets`.
        return Arguments::command().print_help();
    };
    let requests = split_requests(std::fs::read(path)?.leak())?.leak();
    if arguments.until_eof {
        std::thread::spawn(|| {
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            STOP.store(true, Ordering::Relaxed);
        });
    }
    let (mut latencies, elapsed) = drive(&arguments, requests).await?;
    if latencies.is_empty() {
        return Err(Error::other("no request was sent"));
    }
    latencies.sort_unstable();
    let percentile =
        |percent: usize| latencies[latencies.len() * percent / 100].as_secs_f64() * 1e3;
    let outcome = serde_json::json!({
        "requests": latencies.len(),
        "requests_per_second": latencies.len() as f64 / elapsed.as_secs_f64(),
        "p50_ms": percentile(50),
        "p99_ms": percentile(99),
    });
    println!("{outcome}");
    Ok(())
}
