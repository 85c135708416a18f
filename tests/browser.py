"""Opens a page in real Chromium."""

import os
import shutil
from contextlib import contextmanager

from selenium import webdriver

from tests.conftest import lacking

_FLAGS = [
    "headless",
    "disable-gpu",
    "disable-quic",
    "no-first-run",
    "disable-background-networking",
    "disable-component-update",
    "disable-sync",
    "disable-dev-shm-usage",
    "window-size=420,900",
]


@contextmanager
def opened(path):
    """The page must load whole, with no errors, no scripts and nothing wider than a phone."""
    browser, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (browser and driver):
        lacking("chromium and chromedriver on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    for flag in [*_FLAGS, *["no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as page:
        page.get(path.as_uri())
        check = page.execute_script
        assert check("return [...document.images].every(image => image.naturalWidth > 0)")
        assert check("return performance.getEntriesByType('resource').length") == 0
        assert check("return document.scripts.length") == 0
        assert check("return document.documentElement.scrollWidth <= innerWidth")
        assert page.get_log("browser") == []
        yield page
