"""Chromium and Firefox, driven by Selenium. A test that takes `page` runs once in each."""

import contextlib
import os
import socket
import time

import pytest

from tests.support.components import component, scratch_env
from tests.support.relay import PATIENCE

BROWSERS = ("chromium", "firefox")
DESKTOP, PHONE = (1280, 800), (360, 700)

# Every page reports what its policy blocks, and any request for something other than itself.
_WATCH = """() => {
  addEventListener("securitypolicyviolation", (it) => console.error("Blocked", it.blockedURI));
  new PerformanceObserver((list) => {
    for (const { name } of list.getEntries()) {
      const { host, pathname } = new URL(name);
      if (host !== location.host || pathname !== location.pathname) console.error("Asked", name);
    }
  }).observe({ type: "resource" });
}"""
_SHOWN = """
  const [selector, text] = arguments;
  const read = (each) => (each.innerText ?? each.textContent).replace(/\\s+/g, " ").trim();
  const shown = [...document.querySelectorAll(selector)].filter(
    (each) => each.checkVisibility() && read(each).includes(text));
"""


def _chromium(home, nowhere):
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    (options.binary_location,) = component("chromium")
    for flag in (
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        f"--proxy-server=127.0.0.1:{nowhere}",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
    ):
        options.add_argument(flag)
    options.enable_bidi = True
    service = webdriver.ChromeService(*component("chromedriver"), env=scratch_env(home))
    return webdriver.Chrome(options, service)


def _firefox(home, nowhere):
    from selenium import webdriver

    options = webdriver.FirefoxOptions()
    (options.binary_location,) = component("firefox")
    options.add_argument("-headless")
    for name, value in {
        "network.dns.disabled": True,
        "network.trr.mode": 5,  # no DNS over HTTPS
        "network.proxy.type": 1,
        "network.proxy.http": "127.0.0.1",
        "network.proxy.http_port": nowhere,
        "network.proxy.ssl": "127.0.0.1",
        "network.proxy.ssl_port": nowhere,
        "network.proxy.failover_direct": False,
        "network.proxy.allow_bypass": False,
        "dom.ipc.processPrelaunch.enabled": False,
        "fission.autostart": False,
    }.items():
        options.set_preference(name, value)
    options.enable_bidi = True
    service = webdriver.FirefoxService(*component("geckodriver"), env=scratch_env(home))
    return webdriver.Firefox(options, service)


@contextlib.contextmanager
def start(name, home):
    """A `Page` in a new browser that can reach 127.0.0.1 and files, and nothing else.

    Selenium is given both programs' paths, so it never runs its own downloader.
    """
    # The browser's proxy is a port that we hold and never listen on. Loopback bypasses a proxy.
    with socket.socket() as nowhere:
        nowhere.bind(("127.0.0.1", 0))
        launch = {"chromium": _chromium, "firefox": _firefox}[name]
        with launch(home, nowhere.getsockname()[1]) as driver:
            try:
                yield Page(driver)
            finally:
                # On quitting, Selenium waits for a reader thread that may sleep for 10 s more.
                if connection := driver._websocket_connection:
                    connection.response_wait_timeout = 0.2


class Page:
    """What a person can do and see. Only visible elements count, and every step waits.

    An element is named by a CSS selector and, if need be, some of its text.
    """

    def __init__(self, driver):
        self.driver = driver
        self.trouble = []
        driver.script.add_console_message_handler(lambda entry: self.trouble.append(entry.text))
        driver.script.add_javascript_error_handler(lambda entry: self.trouble.append(entry.text))
        driver.script.add_preload_script(_WATCH)

    def open(self, address):
        self.driver.get(address.as_uri() if hasattr(address, "as_uri") else str(address))

    @property
    def address(self):
        return self.driver.current_url

    def resize(self, size):
        self.driver.browsing_context.set_viewport(
            context=self.driver.current_window_handle,
            viewport={"width": size[0], "height": size[1]},
        )

    def evaluate(self, expression, *arguments):
        return self.driver.execute_script(f"return {expression}", *arguments)

    def texts(self, selector, text=""):
        """The text of each such element now, with each run of white space as one space."""
        return self.driver.execute_script(_SHOWN + "return shown.map(read)", selector, text)

    def wait(self, condition, wanted="the condition"):
        """Returns the condition's first true value. A page that is being replaced is retried."""
        from selenium.common import WebDriverException

        deadline, error = time.monotonic() + PATIENCE, None
        while time.monotonic() < deadline:
            try:
                if found := condition():
                    return found
            except WebDriverException as caught:
                error = caught
            time.sleep(0.05)
        shown = f"{self.address} shows:\n{''.join(self.texts('body'))[:3000]}"
        raise AssertionError(f"waited in vain for {wanted}. {shown}") from error

    def _first(self, selector, text=""):
        return self.driver.execute_script(_SHOWN + "return shown[0]", selector, text)

    def see(self, selector, text=""):
        """Waits for such an element, and returns the first."""
        return self.wait(lambda: self._first(selector, text), f"{selector} with {text!r}")

    def count(self, selector, number, text=""):
        """Waits until there are exactly so many."""
        self.wait(lambda: len(self.texts(selector, text)) == number, f"{number} of {selector}")

    def _act(self, selector, text, action):
        def attempt():
            if element := self._first(selector, text):
                action(element)
            return element

        self.wait(attempt, f"{selector} with {text!r} to take input")

    def click(self, selector, text=""):
        self._act(selector, text, lambda element: element.click())

    def fill(self, selector, text):
        self._act(selector, "", lambda element: (element.clear(), element.send_keys(text)))

    def choose(self, selector, label):
        from selenium.webdriver.support.select import Select

        self._act(selector, "", lambda element: Select(element).select_by_visible_text(label))

    def press(self, *keys):
        """Each key is the name of one in Selenium's `Keys`, such as "ESCAPE", or text to type."""
        from selenium.webdriver import ActionChains, Keys

        typed = [getattr(Keys, key) if key.isupper() and len(key) > 1 else key for key in keys]
        ActionChains(self.driver).send_keys(*typed).perform()

    def back(self):
        self.driver.back()

    def reload(self):
        self.driver.refresh()


def filters_are_kept(page, words, outcome, rows, link):
    """Filters the open page down to `rows`, and leaves it in each way. `link` opens a run."""

    def still_filtered():
        page.see("#filter-count", f"{rows} of ")
        page.count("tr[data-filter]", rows)
        assert page.evaluate("document.querySelector('#filter-text').value") == words
        assert page.evaluate("document.querySelector('select').selectedOptions[0].text") == outcome

    page.see("tr[data-filter]")
    page.choose("#filter-outcome", outcome)
    page.fill("#filter-text", words)
    page.press("ESCAPE")
    still_filtered()
    assert f"q={words}&show=" in page.address
    page.reload()
    still_filtered()
    if link:
        page.click(link)
        page.see(".story")
        page.back()
        still_filtered()
        page.click(link)
        title = page.see(".run-page .about").text
        page.reload()
        assert page.see(".run-page .about").text == title
        page.press("ESCAPE")
        still_filtered()
        page.see("#overview a:focus")


@pytest.fixture(scope="module", params=[pytest.param(b, marks=pytest.mark.real) for b in BROWSERS])
def browser(request, tmp_path_factory):
    with start(request.param, tmp_path_factory.mktemp(request.param)) as page:
        yield page


@pytest.fixture
def page(browser):
    """Fails its test on a console message, a script error, a dialog, or a request for a file."""
    browser.resize(DESKTOP)
    yield browser
    browser.driver.execute_script("try { localStorage.clear() } catch {}")
    browser.driver.delete_all_cookies()
    browser.open("about:blank")
    trouble, browser.trouble = browser.trouble, []
    assert trouble == []
