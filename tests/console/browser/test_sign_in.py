import os
import shutil
import socket
import subprocess

import pytest
from playwright.sync_api import expect

TOKEN = "a-token-of-some-length"
NGINX = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
CONFIG = """
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server {{
        listen 127.0.0.1:{port};
        location /station/ {{ proxy_pass {console}; }}
    }}
}}
"""


@pytest.fixture
def proxied(serve, season, tmp_path):
    """The address, under a prefix, at which nginx serves a console with a token. It does not pass `Host` on."""
    if not NGINX:
        pytest.skip("nginx is not installed")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        port, descriptor = listener.getsockname()[1], listener.fileno()
        (tmp_path / "nginx.conf").write_text(CONFIG.format(port=port, console=serve(season, TOKEN)))
        command = [NGINX, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]
        # nginx takes over the sockets that this variable names, and then stays in the foreground.
        with subprocess.Popen(command, env={"NGINX": f"{descriptor};"}, pass_fds=[descriptor]) as nginx:
            try:
                yield f"http://127.0.0.1:{port}/station/"
            finally:
                nginx.terminate()


def sign_in(page, token):
    page.get_by_label("This console needs its token").fill(token)
    page.keyboard.press("Enter")


def test_through_a_proxy_a_person_signs_in_to_the_page_asked_for_and_reviews(page, proxied):
    asked = f"{proxied}#/passage/{7:016x}"
    page.goto(asked.replace("#", "?token=mistyped#"))
    expect(page.get_by_role("alert")).to_contain_text("not this console's token")
    assert "mistyped" not in page.url
    sign_in(page, TOKEN)
    page.get_by_role("button", name="Not a vessel").click()
    expect(page.locator(".review [role=status]")).to_have_text("Saved: not a vessel.")
    assert page.url == asked

    page.context.clear_cookies()
    page.goto(f"{proxied}report?sensor=fairway")
    sign_in(page, "mistyped")
    expect(page.get_by_role("alert")).to_be_visible()
    sign_in(page, TOKEN)
    expect(page.locator("header")).to_contain_text("sensor is “fairway”")
    assert page.url == f"{proxied}report?sensor=fairway"
