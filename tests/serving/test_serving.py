import base64
import itertools
import json
import math
import os
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest
import urllib3
from deployment import Deployment, metric, until
from openapi_spec_validator import validate

import nbstream
from nbstream import InputError, NaiveBayes, StreamingNB
from nbstream.serving import Route
from nbstream.serving.access import check_exposure

TOKEN = "0123456789abcdef"
STUDENT, CLERK = {"job": "student", "age": 20}, {"job": "clerk", "age": 50}


def trained(labels=("yes", "no"), kind=StreamingNB, **options):
    model = kind(**options)
    model.learn_many([STUDENT, CLERK] * 30, list(labels) * 30)
    return model


@pytest.fixture
def path(tmp_path):
    trained().save(tmp_path / "m.nbs")
    return tmp_path / "m.nbs"


def ask(client, body, query=""):
    return client.request("POST", f"/predict{query}", json=body).json()


@pytest.mark.parametrize("kind", [StreamingNB, NaiveBayes])
def test_answers_are_the_saved_models_own(served, path, kind):
    trained((True, False), kind).save(path)
    records = [STUDENT, CLERK, {"job": "new", "age": None, "other": 1}, {}]
    expected = nbstream.load(path).answer_many(records)
    with served(path) as client:
        answers = ask(client, records)
        assert [ask(client, x) for x in records] == answers
        assert ask(client, {"id": "a1", "features": CLERK}) == answers[1]
        assert ask(client, []) == []
    for answer, proba, choice in zip(answers, expected.proba, expected.choices, strict=True):
        assert answer == {
            "prediction": expected.classes[choice],
            "probabilities": pytest.approx({"true": proba[0], "false": proba[1]}),
            "model_version": path.stat().st_mtime_ns // 10**6,
        }


def test_costs_move_the_decision(served, path):
    trained(costs={"no": 100}).save(path)
    with served(path) as client:
        assert ask(client, {})["prediction"] == "no"


def test_the_reasons_add_up_to_the_probabilities(served, path):
    with served(path) as client:
        answer = ask(client, {"job": "student"}, "?explain=true")
        assert "explanation" not in ask(client, STUDENT, "?explain=false")
    why, proba = answer["explanation"], answer["probabilities"]
    assert (why["against"], why["reasons"][0]["words"]) == ("no", "job = student")
    parts = why["baseline"] + why["other_shares"] + sum(each["share"] for each in why["reasons"])
    assert [why["score"], parts] == pytest.approx([math.log(proba["yes"] / proba["no"])] * 2, 1e-3)


def test_a_bad_request_is_told_its_cause(served, path):
    cases = [
        ({"body": b""}, 400, "empty"),
        ({"body": b'{"job": '}, 400, "truncated"),
        ({"body": b"job=clerk"}, 400, "malformed"),
        ({"body": b'{"job": "\xe9"}'}, 400, "UTF-8"),
        ({"body": b'{"job":' + b"[" * 40_000}, 400, "deeply"),
        ({"json": STUDENT, "url": "/predict?explain=perhaps"}, 400, "explain"),
        ({"json": 7}, 422, "object"),
        ({"json": [STUDENT, "clerk"]}, 422, "$[1]"),
        ({"json": [STUDENT, {"job": json.loads('{"a":' * 200 + "1" + "}" * 200)}]}, 422, "row 1"),
        ({"json": {"Job": "clerk"}}, 422, "job"),
        ({"json": [{}] * 10_001}, 413, "10,000 records"),
        ({"json": {"job": "x" * 50_000}}, 413, "--max-body-bytes"),
        ({"body": iter([b" " * 1000] * 51), "chunked": True}, 413, "50,000 bytes"),
        ({"body": b"x", "headers": {"Content-Encoding": "gzip"}}, 415, "compressed"),
        ({"method": "GET"}, 405, "POST"),
        ({"url": "/learn"}, 404, "/predict"),
    ]
    with served(path, max_body_bytes=50_000) as client:
        for request, status, cause in cases:
            response = client.request(**{"method": "POST", "url": "/predict"} | request)
            assert response.status == status, response.data
            assert cause in response.json()["error"]
        with_mark = json.dumps(CLERK).encode("utf-8-sig")
        assert client.request("POST", "/predict", body=with_mark).json()["prediction"] == "no"


def test_a_swap_drops_no_request_and_mixes_no_models(served, path):
    enough, seen = threading.Event(), set()

    def keep_asking(client, copies):
        while not enough.is_set():
            answers = ask(client, [STUDENT] * copies)
            (only,) = {(each["model_version"], each["prediction"]) for each in answers}
            seen.add(only)

    with served(path) as client, ThreadPoolExecutor() as pool:
        asking = [pool.submit(keep_asking, client, copies) for copies in (1, 500)]
        try:
            for count, label in enumerate("abc", 1):
                until(lambda count=count: len(seen) == count)
                trained((label, "no")).save(path)
            until(lambda: len(seen) == 4)
        finally:
            enough.set()
        for each in asking:
            each.result()
    assert [label for _, label in sorted(seen)] == ["yes", "a", "b", "c"]


def test_a_damaged_model_leaves_the_old_one_serving(served, path):
    spare, whole = path.with_name("spare"), trained(("new", "no")).to_bytes()
    with served(path) as client:
        before = ask(client, STUDENT)
        for count, content in enumerate([whole[:-9], StreamingNB().to_bytes(), None], 1):
            spare.write_bytes(content or b"")
            spare.replace(path) if content else path.unlink()
            until(lambda n=count: metric(client.port, "nbstream_model_failures_total") == n)
            assert ask(client, STUDENT) == before
        spare.write_bytes(whole)
        os.utime(spare, (1, 1))  # A backup, put back.
        spare.replace(path)
        until(lambda: ask(client, STUDENT)["prediction"] == "new")
        assert ask(client, STUDENT)["model_version"] > before["model_version"]


def test_the_pages(served, path):
    with served(path) as client:
        assert [client.request("GET", page).status for page in ("/healthz", "/readyz")] == [200] * 2
        assert b"<b>60</b>records learnt" in client.request("GET", "/").data
        validate(client.request("GET", "/openapi.json").json())
        ask(client, STUDENT)
        client.request("GET", "/anything")
        assert metric(client.port, "nbstream_model_served_seconds") > 0
        for labels in 'path="/predict",status="200"', 'path="other",status="404"':
            assert metric(client.port, f"nbstream_http_request_seconds_count{{{labels}}}") == 1


def test_with_no_token_only_requests_addressed_to_loopback_are_answered(served, path):
    """The connection is to loopback each time. Only the header names another site."""
    with served(path) as client:

        def status(host, method="GET", page="/metrics"):
            return client.request(method, page, headers={"Host": host}).status

        assert {status(host) for host in ("LocalHost", "127.0.0.1:80", "[::1]:8000")} == {200}
        for host in "site.test", "localhost.site.test", "127.0.0.1.site.test:8000", "":
            assert {status(host), status(host, page="/"), status(host, "POST", "/predict")} == {403}


def test_a_token_guards_all_but_the_probes(served, path, monkeypatch):
    monkeypatch.setenv("NBSTREAM_TOKEN", TOKEN)
    password = base64.b64encode(f"anyone:{TOKEN}".encode()).decode()
    with served(path) as client:

        def status(page, authorization):
            method, body = ("POST", b"{}") if page == "/predict" else ("GET", None)
            headers = {"Authorization": authorization, "Host": "models.test"}
            return client.request(method, page, body=body, headers=headers).status

        wrong = "", "Bearer", f"Bearer {TOKEN}0", TOKEN, "Basic a", "Bearer é"
        pages = "/", "/predict", "/metrics", "/openapi.json"
        assert set(itertools.starmap(status, itertools.product(pages, wrong))) == {401}
        assert (
            status("/predict", f"Bearer {TOKEN}") == status("/metrics", f"Basic {password}") == 200
        )
        assert status("/healthz", "") == status("/readyz", "") == 200


def test_beyond_loopback_a_real_token_is_needed():
    for address in "0.0.0.0", "::", "192.0.2.1":
        check_exposure(address, TOKEN)
        for token in None, "", "short":
            with pytest.raises(InputError, match="NBSTREAM_TOKEN"):
                check_exposure(address, token)


def test_an_application_can_add_a_route(served, path):
    @dataclass
    class Question:
        job: str

    def answer(model, question):
        if not question.job:
            raise InputError("no job")
        return {"p": model.predict_proba_one({"job": question.job})[question.job]}

    trained(("student", "clerk")).save(path)
    with served(path, routes=[Route("/own", Question, answer)]) as client:
        responses = [client.request("POST", "/own", json={"job": x}) for x in ("clerk", "", 1, "?")]
        assert [response.status for response in responses] == [200, 422, 422, 500]
        assert responses[0].json().keys() == {"p", "model_version"}
        document = client.request("GET", "/openapi.json").json()
        validate(document)
        assert document["components"]["schemas"]["Question"]["required"] == ["job"]
    taken = [Route("/metrics", Question, answer)]
    with pytest.raises(InputError, match="free path"), served(path, routes=taken):
        pass


def test_the_command_says_why_it_cannot_start(cli, served, path, monkeypatch):
    monkeypatch.delenv("NBSTREAM_BOOTSTRAP", raising=False)
    path.with_name("empty").touch()
    with served(path) as client:
        for arguments, cause in [
            (["--port", 0], "give a MODEL"),
            ([path, "--port", 0, "--name", "a"], "--name"),
            (["absent.nbs", "--port", 0], "absent.nbs"),
            ([path, "--port", 0, "--token-file", "empty"], "a token is"),
            ([path, "--port", client.port], "cannot listen"),
        ]:
            done = cli("serve", *arguments)
            assert (done.returncode, cause in done.stderr) == (1, True), done.stderr


@pytest.mark.broker
def test_the_whole_loop_on_kafka(broker):
    with Deployment(broker.address, "kafka-python", partitions=1) as deployment:
        own = deployment.settings
        server = deployment.python(
            "-m", "nbstream", "serve", "--bootstrap", own.bootstrap, "--name", own.name, "--port", 0
        )
        url = until(lambda: re.search("http://.*", deployment.log(server)))[0]
        client = urllib3.connection_from_url(url, retries=False)
        assert [client.request("GET", page).status for page in ("/healthz", "/readyz")] == [
            200,
            503,
        ]
        assert "no model" in ask(client, STUDENT)["error"]
        deployment.start("learn")
        deployment.put(own.events, [{"id": 1, "features": STUDENT}])
        deployment.put(own.labels, [{"id": 1, "label": "yes"}])
        until(lambda: ask(client, STUDENT).get("prediction") == "yes")
        before = ask(client, CLERK)
        deployment.put(own.events, [{"id": n, "features": CLERK} for n in range(2, 30)])
        deployment.put(own.labels, [{"id": n, "label": "no"} for n in range(2, 30)])
        until(lambda: ask(client, CLERK)["prediction"] == "no")
        assert ask(client, CLERK)["model_version"] > before["model_version"]
        server.send_signal(signal.SIGTERM)
        assert server.wait(60) == 0
