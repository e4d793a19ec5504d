"""The HTTP, Kafka and SQL steps that write a tracer's stamp and read it back."""

import re
from typing import Any

from tracker.formats.contracts.nodes import Fields, Node
from tracker.model.probes import HttpStep, KafkaStep, Pairs, SqlStep, StampLocation, Step

TEXT: dict[str, Any] = {"type": "string"}
PAIRS: dict[str, Any] = {"type": "object", "additionalProperties": {"type": ["string", "number", "boolean"]}}


def mapping(**keys: dict[str, Any]) -> dict[str, Any]:
    """Nothing is required, and null is allowed, because `defaults` may supply or be relieved of any key."""
    nullable = {key: {"anyOf": [schema, {"type": "null"}]} for key, schema in keys.items()}
    return {"type": "object", "properties": nullable, "additionalProperties": False}


_HTTP = {"url": TEXT, "method": TEXT, "headers": PAIRS, "body": TEXT, "tls_ca": TEXT}
_KAFKA = {
    **dict.fromkeys(("topic", "key", "broker", "tls_ca"), TEXT),
    **dict.fromkeys(("sasl_mechanism", "sasl_username", "sasl_password"), TEXT),
    "tls": {"type": "boolean"},
}
_LOCATION = {"json_path": TEXT, "pattern": TEXT}
WRITERS = {
    "http": mapping(**_HTTP),
    "kafka": mapping(**_KAFKA, value=TEXT),
    "sql": mapping(url=TEXT, statement=TEXT),
}
READERS = {
    "http": mapping(**_HTTP, **_LOCATION),
    "kafka": mapping(**_KAFKA, **_LOCATION),
    "sql": mapping(url=TEXT, query=TEXT),
}

_PLACEHOLDER = re.compile(r"\{stamp(_ms|_s)?\}")
_PASSWORD_IN_URL = re.compile(r"://[^/:@]*:([^/@]+)@|[?&;](?:password|pwd)=([^&;]+)", re.IGNORECASE)
_FROM_ENVIRONMENT = "secrets come from the environment: write ${NAME} here, and set NAME for the probe"


def checked(node: Node, schema: dict[str, Any]) -> Fields:
    return node.fields(schema["properties"])


def read_pairs(node: Node) -> Pairs:
    return tuple((key, each.text()) for key, each in node.entries().items() if each.value is not None)


def read_url(node: Node) -> str:
    url = node.text()
    if any("${" not in "".join(password) for password in _PASSWORD_IN_URL.findall(url)):
        raise node.error(f"this URL holds a password, but {_FROM_ENVIRONMENT}")
    if "://" not in url and not url.startswith("${"):
        raise node.error("expected a URL, or ${NAME} for an environment variable that holds one")
    return url


def read_query(node: Node) -> str:
    query = node.text().rstrip("; \t\r\n")
    code = re.sub(r"'[^']*'|\"[^\"]*\"|--[^\n]*|/\*.*?\*/", " ", query, flags=re.DOTALL)
    if ";" in code or not re.match(r"[\s(]*(select|with|from|values)\b", code, re.IGNORECASE):
        raise node.error("probes only read: expected one SELECT query")
    return query


def read_update(node: Node) -> Step:
    kind, fields = _one_of(node.fields(WRITERS), WRITERS)
    if kind == "sql":
        statement = fields["statement"].text()
        if not re.search(r":stamp(_ms|_s)?\b", statement):
            raise fields["statement"].error("it writes no time: use :stamp, :stamp_ms or :stamp_s")
        return SqlStep(url=read_url(fields["url"]), sql=statement)
    step = _read_http(fields, "POST") if kind == "http" else _read_kafka(fields)
    texts = (step.url, step.body) if isinstance(step, HttpStep) else (step.value,)
    if not any(_PLACEHOLDER.search(text or "") for text in texts):
        place = "the body or the url" if kind == "http" else "the value"
        raise fields.node.error(f"it writes no time: put {{stamp}}, {{stamp_ms}} or {{stamp_s}} in {place}")
    return step


def read_result(parent: Fields) -> Step:
    kind, fields = _one_of(parent, READERS)
    if kind == "sql":
        return SqlStep(url=read_url(fields["url"]), sql=read_query(fields["query"]))
    return _read_http(fields, "GET") if kind == "http" else _read_kafka(fields)


def _one_of(fields: Fields, kinds: dict[str, dict[str, Any]]) -> tuple[str, Fields]:
    given = [kind for kind in kinds if kind in fields]
    if len(given) != 1:
        raise fields.node.error("set exactly one of http, kafka and sql")
    return given[0], checked(fields[given[0]], kinds[given[0]])


def _read_secret(node: Node) -> str:
    if "${" not in node.text():
        raise node.error(_FROM_ENVIRONMENT)
    return node.text()


def _read_http(fields: Fields, usual_method: str) -> HttpStep:
    for name, header in (fields.get("headers", Node.entries) or {}).items():
        if header.value and re.search("authorization|cookie|token|secret|api-?key", name, re.IGNORECASE):
            _read_secret(header)
    method = fields.get("method", lambda node: node.choice(("get", "post", "put", "patch")))
    return HttpStep(
        url=read_url(fields["url"]),
        method=(method or usual_method).upper(),
        headers=fields.read("headers", read_pairs, ()),
        body=fields.get("body", Node.text),
        tls_ca=fields.get("tls_ca", Node.text),
        location=_read_location(fields),
    )


def _read_kafka(fields: Fields) -> KafkaStep:
    for key, node in fields.found.items():
        if key.startswith(("tls", "sasl")) and "broker" not in fields:
            raise node.error("this needs `broker`; without one, the step uses --broker and its options")
    mechanisms = ("plain", "scram-sha-256", "scram-sha-512")
    return KafkaStep(
        topic=fields["topic"].text(),
        key=fields.get("key", Node.text),
        value=fields.get("value", Node.text),
        broker=fields.get("broker", Node.text),
        tls=fields.read("tls", Node.flag, False),
        tls_ca=fields.get("tls_ca", Node.text),
        sasl_mechanism=fields.get("sasl_mechanism", lambda node: node.choice(mechanisms).upper()),
        sasl_username=fields.get("sasl_username", Node.text),
        sasl_password=_read_secret(fields["sasl_password"]) if "sasl_username" in fields else None,
        location=_read_location(fields),
    )


def _read_location(fields: Fields) -> StampLocation:
    fields.refuse_both("json_path", "pattern")
    return StampLocation(
        json_path=fields.get("json_path", _read_json_path), pattern=fields.get("pattern", _read_pattern)
    )


def _read_json_path(node: Node) -> str:
    import jsonpath_rfc9535 as jsonpath

    path = node.text()
    if not path.startswith("$"):
        path = f"${path}" if path.startswith((".", "[")) else f"$.{path}"
    try:
        jsonpath.compile(path)
    except jsonpath.JSONPathError as error:
        raise node.error(f"not a JSON path such as $.items[0].stamp: {error}") from None
    return path


def _read_pattern(node: Node) -> str:
    try:
        groups = re.compile(node.text()).groups
    except re.error as error:
        raise node.error(f"not a regular expression: {error}") from None
    if groups > 1:
        raise node.error("put one group around the stamp, and write the others as (?:...)")
    return node.text()
