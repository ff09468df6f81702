//! Just enough HTTP/1.1 for stand-ins on loopback: whole messages, and a thread to a connection.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::Arc,
    thread,
};

/// No real status is this.
const RESET: u16 = 0;

/// Names are in lower case.
type Headers = BTreeMap<String, String>;

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub method: String,
    /// The path and the query, as sent.
    pub target: String,
    pub headers: Headers,
    pub body: Vec<u8>,
}

impl Request {
    pub fn new(method: &str, target: &str) -> Self {
        Self { method: method.into(), target: target.into(), ..Self::default() }
    }

    pub fn path(&self) -> String {
        decode(self.target.split('?').next().unwrap())
    }

    pub fn parameter(&self, name: &str) -> Option<String> {
        field(self.target.split_once('?')?.1.as_bytes(), name)
    }

    /// Of a form in the body.
    pub fn field(&self, name: &str) -> Option<String> {
        field(&self.body, name)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }

    pub fn send(&self, port: u16) -> io::Result<Response> {
        let mut headers = self.headers.clone();
        headers.entry("host".into()).or_insert(format!("127.0.0.1:{port}"));
        headers.insert("content-length".into(), self.body.len().to_string());
        let mut stream = BufReader::new(TcpStream::connect(("127.0.0.1", port))?);
        let first_line = format!("{} {} HTTP/1.1", self.method, self.target);
        write_message(stream.get_mut(), &first_line, &headers, &self.body)?;
        let ([_, status], mut headers) = read_head(&mut stream)?;
        let body = match self.method.as_str() {
            "HEAD" => Vec::new(),
            _ => read_body(&mut stream, &mut headers)?,
        };
        Ok(Response { status: status.parse().unwrap(), headers, body })
    }
}

#[derive(Clone, Debug)]
pub struct Response {
    pub status: u16,
    pub headers: Headers,
    pub body: Vec<u8>,
}

impl Response {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: Headers::new(), body: body.into() }
    }

    /// In the form that all three clouds share.
    pub fn error(status: u16, code: &str) -> Self {
        Self::new(status, format!("<?xml version='1.0'?><Error><Code>{code}</Code></Error>"))
    }

    /// No reply, but a TCP reset.
    pub fn reset() -> Self {
        Self::new(RESET, "")
    }

    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.insert(name.into(), value.to_string());
        self
    }
}

/// Takes no more connections once dropped.
pub struct HttpServer {
    port: u16,
    alive: Arc<()>,
}

impl HttpServer {
    /// Where `answer` gives nothing, the connection ends without a reply.
    pub fn start(answer: impl Fn(Request) -> Option<Response> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), alive: Arc::default() };
        let (alive, answer) = (Arc::downgrade(&server.alive), Arc::new(answer));
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| alive.strong_count() > 0) {
                let answer = answer.clone();
                thread::spawn(move || converse(stream, &*answer));
            }
        });
        server
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn endpoint(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }
}

impl Drop for HttpServer {
    fn drop(&mut self) {
        // Wakes the listener, so that it finds the server gone.
        self.alive = Arc::default();
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

pub fn decode(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8().unwrap().into_owned()
}

fn field(form: &[u8], name: &str) -> Option<String> {
    url::form_urlencoded::parse(form).find(|pair| pair.0 == name).map(|pair| pair.1.into_owned())
}

fn converse(stream: TcpStream, answer: &dyn Fn(Request) -> Option<Response>) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let ([method, target], mut headers) = read_head(&mut stream)?;
        let body = read_body(&mut stream, &mut headers)?;
        let is_head = method == "HEAD";
        let Some(mut reply) = answer(Request { method, target, headers, body }) else {
            return Ok(());
        };
        if reply.status == RESET {
            return tokio::net::TcpSocket::from_std_stream(stream.into_inner()).set_zero_linger();
        }
        reply.headers.entry("content-length".into()).or_insert(reply.body.len().to_string());
        let body = if is_head { &[][..] } else { &reply.body };
        let first_line = format!("HTTP/1.1 {} -", reply.status);
        write_message(stream.get_mut(), &first_line, &reply.headers, body)?;
    }
}

/// The first two words, and the headers.
fn read_head(stream: &mut impl BufRead) -> io::Result<([String; 2], Headers)> {
    let first_line = read_line(stream)?;
    let mut words = first_line.split(' ').map(str::to_owned);
    let mut headers = Headers::new();
    while let Some((name, value)) = read_line(stream)?.split_once(':') {
        headers.insert(name.to_ascii_lowercase(), value.trim().to_owned());
    }
    Ok(([(); 2].map(|()| words.next().unwrap_or_default()), headers))
}

fn read_body(stream: &mut BufReader<TcpStream>, headers: &mut Headers) -> io::Result<Vec<u8>> {
    let read = |stream: &mut BufReader<_>, length| {
        let mut bytes = vec![0; length];
        stream.read_exact(&mut bytes).map(|()| bytes)
    };
    if headers.remove("transfer-encoding").is_none() {
        return read(stream, headers.get("content-length").map_or(0, |n| n.parse().unwrap()));
    }
    let mut body = Vec::new();
    loop {
        let length = usize::from_str_radix(&read_line(stream)?, 16).unwrap();
        body.append(&mut read(stream, length)?);
        read_line(stream)?;
        if length == 0 {
            return Ok(body);
        }
    }
}

fn read_line(stream: &mut impl BufRead) -> io::Result<String> {
    stream.lines().next().unwrap_or(Err(io::ErrorKind::UnexpectedEof.into()))
}

fn write_message(
    stream: &mut TcpStream,
    first_line: &str,
    headers: &Headers,
    body: &[u8],
) -> io::Result<()> {
    let lines: Vec<_> =
        headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    stream.set_nodelay(true)?;
    stream.write_all(format!("{first_line}\r\n{}\r\n", lines.concat()).as_bytes())?;
    stream.write_all(body)
}
