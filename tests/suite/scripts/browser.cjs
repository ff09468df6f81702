// Drives headless Chromium. Each line in is a JSON array of a command and its arguments, and each
// line out is its result. See support/browser.rs.
'use strict';

const { createInterface } = require('node:readline');
const { chromium } = require('playwright-core');

const QUIET = ['--disable-gpu', '--disable-quic', '--no-first-run', '--disable-background-networking',
  '--disable-component-update', '--disable-sync'];

async function main() {
  const browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args: QUIET });
  const page = await browser.newPage({ viewport: { width: 1360, height: 900 }, timezoneId: 'UTC' });
  page.setDefaultTimeout(120_000);
  /** @type {string[]} */
  const requests = [];
  /** @type {string[]} */
  const complaints = [];
  page.on('request', (request) => requests.push(request.url()));
  page.on('pageerror', (error) => complaints.push(error.message));
  page.on('dialog', (dialog) => {
    complaints.push(`a dialog: ${dialog.message()}`);
    return dialog.dismiss();
  });
  page.on('console', (message) => {
    if (['error', 'warning'].includes(message.type())) complaints.push(message.text());
  });

  /** @type {Record<string, (...given: string[]) => unknown>} */
  const commands = {
    open: async (url) => void (await page.goto(url)),
    click: (selector) => page.locator(selector).click(),
    fill: (selector, text) => page.locator(selector).fill(text),
    press: (selector, key) => page.locator(selector).press(key),
    resize: (width) => page.setViewportSize({ width: Number(width), height: 900 }),
    texts: (selector) => page.locator(selector).allTextContents(),
    evaluate: (expression) => page.evaluate(expression),
    requests: () => requests,
    complaints: () => complaints.splice(0),
  };
  try {
    for await (const line of createInterface({ input: process.stdin })) {
      const [name, ...given] = JSON.parse(line);
      console.log(JSON.stringify((await commands[name](...given)) ?? null));
    }
  } finally {
    await browser.close();
  }
}

main();
