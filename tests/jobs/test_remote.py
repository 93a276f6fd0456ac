"""URLs and buckets, served from loopback."""

from jobs.helpers import cli, failures, job, layer, make_raster, rows, start


def test_a_renewed_signature_changes_nothing_and_no_token_is_kept(server, out, tmp_path):
    make_raster(server.folder / "a.tif", columns=2)
    token = "FIRSTSECRET"
    (server.folder / "token").write_text(token)
    urls = [f"{server.url}/{name}.tif?X-Amz-Signature={token}" for name in ("a", "absent")]
    printed = "".join(start(*urls, "-o", out).communicate())
    assert set(layer(out).source) == {f"{server.url}/a.tif"}
    assert [failure["source"] for failure in failures(out)] == [f"{server.url}/absent.tif"]
    assert token not in printed and token.encode() not in out.read_bytes()
    assert any("Range" in headers for _, _, headers in server.requests())
    for token in ("X-Amz-Signature=SECOND", "unheard-of=THIRD"):
        (server.folder / "token").write_text(token)
        assert job(f"{server.url}/a.tif?{token}", "-o", out)["captioned"] == 0
    job(f"{server.url}/a.tif?{token}", "-o", tmp_path / "fresh.gpkg")
    assert list(layer(tmp_path / "fresh.gpkg").tile_id) == list(layer(out).tile_id)


def test_a_changed_remote_file_is_captioned_again(server, out):
    make_raster(server.folder / "a.tif")
    job(f"{server.url}/a.tif?token=1", "-o", out)
    make_raster(server.folder / "a.tif", seed=5)
    assert job(f"{server.url}/a.tif?token=2", "-o", out)["captioned"] == len(layer(out)) == 1


def test_remote_reads_retry_and_then_fail_like_any_file(server, out, tmp_path):
    for name, outages in (("flaky", "2"), ("down", "1000")):
        make_raster(server.folder / f"{name}.tif")
        (server.folder / f"{name}.tif.outages").write_text(outages)
    urls = [f"{server.url}/flaky.tif", f"{server.url}/down.tif"]
    assert "down.tif" in cli("caption", *urls, "-o", out, status=1).stderr
    assert list(layer(out).source) == urls[:1] and failures(out)[0]["source"] == urls[1]
    (server.folder / "down.tif.outages").unlink()
    job(*urls, "-o", out)
    job(*urls, "-o", tmp_path / "fresh.gpkg")
    assert rows(out) == rows(tmp_path / "fresh.gpkg")


def test_s3_uses_gdals_own_settings(server, out, monkeypatch):
    make_raster(server.folder / "bucket" / "a.tif")
    settings = {
        "AWS_S3_ENDPOINT": server.url.removeprefix("http://"),
        "AWS_HTTPS": "NO",
        "AWS_VIRTUAL_HOSTING": "FALSE",
        "AWS_ACCESS_KEY_ID": "dummy-id",
        "AWS_SECRET_ACCESS_KEY": "dummy",  # pragma: allowlist secret
        "AWS_EC2_METADATA_DISABLED": "true",
        "CPL_AWS_AUTODETECT_EC2": "NO",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    job("s3://bucket/a.tif", "-o", out)
    assert list(layer(out).source) == ["s3://bucket/a.tif"]
    assert all("dummy-id" in headers["Authorization"] for _, _, headers in server.requests())
