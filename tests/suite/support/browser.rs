//! A page in headless Chromium, through `tests/suite/scripts/browser.cjs`. Selectors are Playwright's.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command, Stdio},
    thread,
    time::Duration,
};

use serde::de::DeserializeOwned;
use serde_json::json;

use super::{Flavor, in_repository, wait_until};

pub struct Browser {
    driver: Child,
    results: BufReader<ChildStdout>,
}

impl Browser {
    pub fn open(url: &str) -> Self {
        let script = in_repository("tests/suite/scripts/browser.cjs");
        let mut node = Command::new(Flavor::Chromium.program("node"));
        let mut driver =
            node.arg(script).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut browser = Self { results: BufReader::new(driver.stdout.take().unwrap()), driver };
        browser.act(&["open", url]);
        browser
    }

    /// One of the script's commands, and its arguments.
    #[track_caller]
    pub fn ask<T: DeserializeOwned>(&mut self, command: &[&str]) -> T {
        writeln!(self.driver.stdin.as_ref().unwrap(), "{}", json!(command)).unwrap();
        let mut line = String::new();
        assert!(
            self.results.read_line(&mut line).unwrap() > 0,
            "the browser failed at {command:?}"
        );
        serde_json::from_str(&line).unwrap()
    }

    #[track_caller]
    pub fn act(&mut self, command: &[&str]) {
        self.ask(command)
    }

    /// Of each element that matches just now.
    #[track_caller]
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        let texts: Vec<String> = self.ask(&["texts", selector]);
        texts.iter().map(|text| text.replace('\u{a0}', " ")).collect()
    }

    /// Waits until an element that matches has these words, and returns its text.
    #[track_caller]
    pub fn sees(&mut self, selector: &str, words: &str) -> String {
        let mut found = None;
        wait_until(&format!("{selector} says {words:?}"), || {
            found = self.texts(selector).into_iter().find(|text| text.contains(words));
            if found.is_none() {
                thread::sleep(Duration::from_millis(100));
            }
            found.is_some()
        });
        found.unwrap()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if thread::panicking() && self.driver.try_wait().is_ok_and(|ended| ended.is_none()) {
            let _ = writeln!(self.driver.stdin.as_ref().unwrap(), r#"["texts","body"]"#);
            let mut page = String::new();
            let _ = self.results.read_line(&mut page);
            eprintln!("The page says: {page}");
        }
        // The end of its input makes it close the browser.
        let _ = self.driver.wait();
    }
}
