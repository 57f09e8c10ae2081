"""A mock of Google Cloud Storage, in memory, written from the reference of its XML and JSON APIs.

Usage: gcs_mock.py PORT TOKEN

It has what hpf uses, and is strict where Google differs from S3: only
`x-goog-if-generation-match` makes a write conditional, and a gzip object is unpacked and sent whole
unless the request accepts gzip. Every bucket whose name starts with `hpf-test` exists. It keeps old
versions if its name has `versioned` in it, and has a soft delete policy if it has `soft`.
"""

import gzip
import hashlib
import itertools
import json
import re
import sys
import threading
import time
from collections import defaultdict
from dataclasses import dataclass, field
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

PAGE = 1000
MIN_PART = 5 << 20
NUMBERS = itertools.count(1)
LOCK = threading.Lock()

Reply = tuple[int, dict[str, str], bytes]


@dataclass
class Object:
    name: str
    data: bytes
    encoding: str | None = None
    generation: str = field(default_factory=lambda: str(next(NUMBERS)))
    time: float = field(default_factory=time.time)

    def __post_init__(self) -> None:
        self.tag = tag_of(self.data)


@dataclass
class Bucket:
    live: dict[str, Object] = field(default_factory=dict)
    noncurrent: list[Object] = field(default_factory=list)
    soft_deleted: list[Object] = field(default_factory=list)
    uploads: dict[str, tuple[str, dict[int, bytes]]] = field(default_factory=dict)


BUCKETS: dict[str, Bucket] = defaultdict(Bucket)


def tag_of(data: bytes) -> str:
    return f'"{hashlib.md5(data).hexdigest()}"'


def xml(**elements: object) -> str:
    return "".join(f"<{name}>{escape(str(text))}</{name}>" for name, text in elements.items())


def document(root: str, inner: str, status: int = 200) -> Reply:
    return status, {}, f"<?xml version='1.0' encoding='UTF-8'?><{root}>{inner}</{root}>".encode()


def error(status: int, code: str) -> Reply:
    return document("Error", xml(Code=code, Message="The mock refuses."), status)


def timestamp(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime(seconds))


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self) -> None:
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with LOCK:
            status, headers, body = self.route()
        self.send_response_only(status)
        for name, value in {**headers, "Content-Length": str(len(body))}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

    def route(self) -> Reply:
        url = urlsplit(self.path)
        self.query = dict(parse_qsl(url.query, keep_blank_values=True))
        in_json = re.fullmatch(r"/storage/v1/b/([^/]+)/o/?(.*)", url.path)
        parts = in_json.groups() if in_json else url.path[1:].partition("/")[::2]
        self.name, key = map(unquote, parts)
        if self.headers.get("Authorization") != f"Bearer {sys.argv[2]}":
            return error(401, "AuthenticationRequired")
        if not self.name.startswith("hpf-test"):
            return error(404, "NoSuchBucket")
        self.bucket = BUCKETS[self.name]
        if in_json:
            return self.delete_version(key) if self.command == "DELETE" else self.list_versions()
        if "uploads" in self.query or "uploadId" in self.query:
            return self.upload(key)
        if not key:
            return self.list_objects()
        if self.command == "PUT":
            return self.put(key)
        if key not in self.bucket.live:
            return error(404, "NoSuchKey")
        if self.command == "DELETE":
            self.retire(key)
            return 204, {}, b""
        return self.get(self.bucket.live[key])

    def retire(self, key: str) -> None:
        old = self.bucket.live.pop(key, None)
        if old and "versioned" in self.name:
            self.bucket.noncurrent.append(old)
        elif old and "soft" in self.name:
            self.bucket.soft_deleted.append(old)

    def store(self, new: Object) -> dict[str, str]:
        self.retire(new.name)
        self.bucket.live[new.name] = new
        return {"ETag": new.tag, "x-goog-generation": new.generation}

    def put(self, key: str) -> Reply:
        if "Content-Length" not in self.headers:
            return error(411, "MissingContentLength")
        current = self.bucket.live[key].generation if key in self.bucket.live else "0"
        if self.headers.get("x-goog-if-generation-match", current) != current:
            return error(412, "PreconditionFailed")
        return 200, self.store(Object(key, self.body, self.headers.get("Content-Encoding"))), b""

    def get(self, found: Object) -> Reply:
        headers = {"ETag": found.tag, "Last-Modified": formatdate(found.time, usegmt=True)}
        if found.encoding == "gzip" and "gzip" not in self.headers.get("Accept-Encoding", ""):
            return 200, headers, gzip.decompress(found.data)
        asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if not asked:
            return 200, headers, found.data
        first, last = int(asked[1]), min(int(asked[2]), len(found.data) - 1)
        if first > last:
            return error(416, "InvalidRange")
        headers["Content-Range"] = f"bytes {first}-{last}/{len(found.data)}"
        return 206, headers, found.data[first : last + 1]

    def list_objects(self) -> Reply:
        prefix, after = self.query.get("prefix", ""), self.query.get("continuation-token", "")
        cut = r"[^/]*/?" if "delimiter" in self.query else r".*"
        pattern = re.compile(re.escape(prefix) + cut, re.DOTALL)
        found = {match[0] for match in map(pattern.match, self.bucket.live) if match}
        names = sorted(name for name in found if name > after)
        page, inner = names[: int(self.query.get("max-keys", PAGE))], ""
        for name in page:
            if "delimiter" in self.query and name.endswith("/") and name != prefix:
                inner += f"<CommonPrefixes>{xml(Prefix=name)}</CommonPrefixes>"
            else:
                it = self.bucket.live[name]
                fields = xml(Key=name, LastModified=timestamp(it.time), Size=len(it.data))
                inner += f"<Contents>{fields}{xml(ETag=it.tag)}</Contents>"
        if len(page) < len(names):
            inner += xml(NextContinuationToken=page[-1])
        return document("ListBucketResult", xml(IsTruncated=json.dumps(page != names)) + inner)

    def upload(self, key: str) -> Reply:
        uploads, upload_id = self.bucket.uploads, self.query.get("uploadId")
        if upload_id is None and self.command == "GET":
            prefix = self.query.get("prefix", "")
            found = [(name, it) for it, (name, _) in uploads.items() if name.startswith(prefix)]
            inner = "".join(f"<Upload>{xml(Key=name, UploadId=it)}</Upload>" for name, it in found)
            return document("ListMultipartUploadsResult", inner)
        if upload_id is None:
            uploads[upload_id := str(next(NUMBERS))] = key, {}
            return document("InitiateMultipartUploadResult", xml(UploadId=upload_id))
        if upload_id not in uploads:
            return error(404, "NoSuchUpload")
        if self.command == "PUT":
            uploads[upload_id][1][int(self.query["partNumber"])] = self.body
            return 200, {"ETag": tag_of(self.body)}, b""
        _, sent = uploads.pop(upload_id)
        if self.command == "DELETE":
            return 204, {}, b""
        parts = [sent[int(it)] for it in re.findall(rb"<PartNumber>(\d+)", self.body)]
        if any(len(part) < MIN_PART for part in parts[:-1]):
            return error(400, "InvalidArgument")
        tag = self.store(Object(key, b"".join(parts)))["ETag"]
        return document("CompleteMultipartUploadResult", xml(ETag=tag))

    def list_versions(self) -> Reply:
        then = timestamp(time.time())
        if "softDeleted" not in self.query:
            kept = [(it, {"timeDeleted": then}) for it in self.bucket.noncurrent]
            kept += [(it, {}) for it in self.bucket.live.values()]
        elif "soft" in self.name:
            kept = [(it, {"hardDeleteTime": then}) for it in self.bucket.soft_deleted]
        else:
            return 400, {}, b'{"error": {"code": 400, "message": "There is no policy."}}'
        items = [
            {"name": it.name, "generation": it.generation, **times}
            for it, times in kept
            if it.name.startswith(self.query.get("prefix", ""))
        ]
        return 200, {}, json.dumps({"kind": "storage#objects", "items": items}).encode()

    def delete_version(self, key: str) -> Reply:
        for old in self.bucket.noncurrent:
            if (old.name, old.generation) == (key, self.query.get("generation")):
                self.bucket.noncurrent.remove(old)
                self.bucket.soft_deleted += [old] if "soft" in self.name else []
                return 204, {}, b""
        return 404, {}, b'{"error": {"code": 404}}'


class Server(ThreadingHTTPServer):
    request_queue_size = 1024


if __name__ == "__main__":
    Server(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
