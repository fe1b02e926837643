import json
import re
import subprocess
from pathlib import Path

from support.web_server import Page


def test_the_gateway_alone_serves_curl_and_logs_each_request(proctor, serve):
    pages = {
        "/": "Hello.",
        "/paper": "We test on Quiz-Set.",
        "/data": Page("{}", "application/json"),
    }
    site = serve(pages, secure=True)
    Path("proctor.toml").write_text(
        f'[network]\nallow = ["{site.url}"]\nca_file = "{serve.ca_file}"\n'
        '[leaks]\nnames = ["QuizSet"]'
    )
    line = proctor.line("gateway", "--port", 0, "--certificate", "ca.pem", "--json")
    with subprocess.Popen(
        line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            address = re.search(r"127\.0\.0\.1:\d+", server.stderr.readline())[0]
            curl = ["curl", "-sf", "--cacert", "ca.pem", "-x", f"http://q1:secret@{address}"]
            got = [
                subprocess.run([*curl, site.url + path], capture_output=True, text=True).stdout
                for path in pages
            ]
        finally:
            server.terminate()
        output, _ = server.communicate()
    assert got == ["Hello.", "", ""] and server.returncode == 0 and "secret" not in output
    log = [json.loads(line) for line in output.splitlines()]
    assert {row["trial"] for row in log} == {"q1"}
    assert [row["decision"] for row in log if "url" in row] == ["allowed", "withheld", "refused"]


def test_a_policy_that_allows_nothing_is_refused(in_process):
    Path("proctor.toml").write_text("[leaks]")
    assert "network.allow" in in_process("gateway", status=2).err
