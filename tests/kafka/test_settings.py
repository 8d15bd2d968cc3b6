import pytest

from nbstream import InputError
from nbstream.kafka import Settings


def test_options_beat_the_environment_which_beats_the_file(tmp_path, monkeypatch):
    path = tmp_path / "kafka.toml"
    path.write_text(
        '\ufeffname = "file"\nevents = "file"\nlabels = "file"\n[properties]\nsasl.username = "u"\n'
    )
    monkeypatch.setenv("NBSTREAM_EVENTS", "environment")
    monkeypatch.setenv("NBSTREAM_LABELS", "environment")
    monkeypatch.setenv("NBSTREAM_LABEL_WAIT", "60")
    monkeypatch.setenv("NBSTREAM_PROPERTY_SASL_PASSWORD", "hunter2")
    settings = Settings.load(path, labels="option", name=None)
    assert (settings.name, settings.events, settings.labels) == ("file", "environment", "option")
    assert settings.label_wait == 60
    assert settings.properties == {"sasl.username": "u", "sasl.password": "hunter2"}
    assert "hunter2" not in repr(settings) + settings.without_secrets("refused hunter2")


def test_a_programs_defaults_yield_to_the_environment(monkeypatch):
    monkeypatch.setenv("NBSTREAM_LABEL_WAIT", "60")
    settings = Settings.load(defaults={"label_wait": 5, "name": "own"})
    assert (settings.label_wait, settings.name) == (60, "own")


@pytest.mark.parametrize("option", [{"lable_wait": 3}, {"label_wait": "soon"}, {"client": "other"}])
def test_a_bad_setting_is_named(option):
    with pytest.raises(InputError, match=next(iter(option))):
        Settings.load(**option)


def test_a_malformed_property_is_not_echoed(cli):
    done = cli("kafka", "predict", "--property", "sasl.password:hunter2")
    assert "NAME=VALUE" in done.stderr
    assert "hunter2" not in done.stderr


def test_metrics_are_served_on_loopback_unless_asked_otherwise():
    assert Settings().metrics_host == "127.0.0.1"


def test_a_port_that_kubernetes_injects_is_not_a_setting(monkeypatch):
    monkeypatch.setenv("NBSTREAM_METRICS_PORT", "tcp://10.0.0.1:9100")
    assert Settings.load().metrics_port is None


def test_lists_and_times_may_be_text_or_toml(tmp_path):
    path = tmp_path / "kafka.toml"
    path.write_text('id_field = ["a", "b"]\nignore = ["c", "d"]\nstart = 2026-03-01T12:00:00Z\n')
    from_text = Settings.load(id_field="a,b", ignore="c, d", start="2026-03-01T12:00:00+00:00")
    assert Settings.load(path) == from_text
    assert from_text.start_at() == 1772366400000
