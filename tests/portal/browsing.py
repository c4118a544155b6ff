"""What the tests in a real browser share."""

from playwright.sync_api import expect

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
expect.set_options(timeout=30_000)


def sign_in(page, portal):
    page.get_by_label("Username").fill("admin")
    page.get_by_label("Password").fill(portal.password)
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()


def type_manifests(page, text):
    """In place of what the editor holds."""
    page.locator("#ace textarea").focus()
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.insert_text(text)
