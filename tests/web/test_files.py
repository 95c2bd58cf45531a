"""How the page's own files are served."""

from importlib.resources import files

from kcenter_service.web.page import PAGE_PATHS
from tests.harness import running_service


def test_the_files_alone_are_open_and_come_with_a_strict_policy(tmp_path):
    with running_service(data_dir=tmp_path, token="write-0123456789ab") as service:
        for path in PAGE_PATHS:
            response = service.get(service.url + path)
            policy = response.headers["content-security-policy"]
            assert response.status_code == 200
            assert "default-src 'none'" in policy
            assert "unsafe" not in policy
        for path in ("/web/", "/web/page.py", "/web/%2e%2e/v1/streams", "/v1/streams/s/sample"):
            assert service.get(service.url + path).status_code == 401


def test_a_file_is_compressed_if_wanted_and_not_sent_twice(service):
    url = f"{service.url}/web/main.js"
    packed, plain = service.get(url), service.get(url, headers={"accept-encoding": "identity"})
    stored = files("kcenter_service.web") / "static" / "main.js"
    assert packed.content == plain.content == stored.read_bytes()
    assert packed.num_bytes_downloaded < plain.num_bytes_downloaded
    assert service.get(url, headers={"if-none-match": packed.headers["etag"]}).status_code == 304


def test_only_the_script_is_served_from_plotlys_folder(service):
    script = service.get(f"{service.url}/web/plotly.min.js")
    assert script.headers["content-type"].startswith("text/javascript")
    assert service.get(f"{service.url}/web/templates/plotly.json").status_code == 404
