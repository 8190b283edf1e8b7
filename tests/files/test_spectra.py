"""Spectrum files, in [data] and as what `observe` reads."""

import re
import struct
import sys
from pathlib import Path

import pytest
from studies import study_of

import leakgauge as lg
from leakgauge.errors import InputError
from leakgauge.files.study import with_data

SpecUtils = pytest.importorskip("SpecUtils")

COUNTS = [9, 8, 0, 0, 0, *range(1, 124)]
OTHER = COUNTS[::-1]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def spe(counts):
    head = f"$SPEC_ID:\nCheck source\n$MEAS_TIM:\n10 11\n$DATA:\n0 {len(counts) - 1}\n"
    return (head + "".join(f"{count:>8}\n" for count in counts) + "$ROI:\n0\n").encode()


def n42(*spectra, compression="None"):
    measurements = "".join(
        f'<RadMeasurement id="m{n}"><MeasurementClassCode>Foreground</MeasurementClassCode>'
        f"<StartDateTime>2024-01-01T00:0{n}:00Z</StartDateTime>"
        f'<RealTimeDuration>PT11S</RealTimeDuration><Spectrum id="s{n}">'
        f'<LiveTimeDuration>PT10S</LiveTimeDuration><ChannelData compressionCode="{compression}">'
        f"{' '.join(map(str, counts))}</ChannelData></Spectrum></RadMeasurement>\n"
        for n, counts in enumerate(spectra)
    )
    return (
        '<?xml version="1.0"?>\n<RadInstrumentData xmlns="http://physics.nist.gov/N42/2011/N42">\n'
        f"{measurements}</RadInstrumentData>\n"
    ).encode()


def chn(counts):
    head = struct.pack("<3h2s2i", -1, 1, 1, b"00", 550, 500) + b"01Jan2411200"
    body = struct.pack(f"<2h{len(counts)}I", 0, len(counts), *counts)
    return head + body + struct.pack("<2h3f", -102, 0, 0, 3, 0).ljust(512, b"\0")


def converted(kind):
    """COUNTS in a format that is too long to spell out here."""
    Path("source.spe").write_bytes(spe(COUNTS))
    file = SpecUtils.SpecFile()
    file.loadFile("source.spe", SpecUtils.ParserType.SpeIaea)
    with open("converted", "wb") as out:
        kind = getattr(SpecUtils.SaveSpectrumAsType, kind)
        file.writeToStream(out, file.sampleNumbers(), file.detectorNames(), kind)
    return Path("converted").read_bytes()


def loaded(name, data, **options):
    Path(name).write_bytes(data)
    study = with_data(study_of("poisson(1 + s)", data={"t": {"file": name, **options}}))
    return study.data["t"]


def read(name, data, **options):
    entry = loaded(name, data, **options)
    assert not entry.warnings
    return entry.value.values.tolist()


FILES = {
    "a.spe": spe(COUNTS),
    "windows.Spe": spe(COUNTS).replace(b"\n", b"\r\n"),
    "UTF-16.spe": spe(COUNTS).decode().encode("utf-16"),
    "marked.spe": spe(COUNTS).decode().encode("utf-8-sig"),
    "a.n42": n42(COUNTS),
    "épais 1.n42": n42(COUNTS),
    "zeros counted.n42": n42([9, 8, 0, 3, *COUNTS[5:]], compression="CountedZeroes"),
    "a.chn": chn(COUNTS),
}
BINARY = {"a.cnf": "Cnf", "a.pcf": "Pcf", "a.spc": "SpcBinaryInt", "text.spc": "SpcAscii"}


@pytest.mark.parametrize("name", [*FILES, *BINARY])
def test_a_spectrum_is_its_counts(name):
    assert read(name, FILES.get(name) or converted(BINARY[name])) == COUNTS


def test_index_picks_one_of_several():
    data = n42(COUNTS, OTHER)
    assert [read("a.n42", data, index=index) for index in (0, 1)] == [COUNTS, OTHER]


@pytest.mark.parametrize("options", [{}, {"index": 2}])
def test_several_spectra_need_an_index_among_them(options):
    with pytest.raises(InputError, match=r"a\.n42: holds 2 spectra.*index = N.*from 0 to 1"):
        read("a.n42", n42(COUNTS, OTHER), **options)


DAMAGED = {
    "short.spe": (spe(COUNTS)[:600], "damaged"),
    "typo.spe": (spe([*COUNTS[:-1], "12x"]), "damaged"),
    "negative.spe": (spe([*COUNTS[:-1], -4]), "damaged"),
    "short UTF-16.spe": (spe(COUNTS)[:600].decode().encode("utf-16"), "declares 128 channels"),
    "typo UTF-16.spe": (spe([*COUNTS[:-1], "12x"]).decode().encode("utf-16"), "'12x'"),
    "lower case.spe": (spe(COUNTS)[:600].lower(), "declares 128 channels"),
    "second record.spe": (spe(COUNTS) + b"$ENDRECORD:\n" + spe(OTHER)[:600], "declares 128"),
    "two blocks.spe": (spe(COUNTS) + spe(OTHER), "1 of its 2 .DATA blocks"),
    "no range.spe": (spe(COUNTS).replace(b"0 127\n", b""), "range of channels"),
    "short.n42": (n42(COUNTS, OTHER)[:-60], "damaged"),
    "typo.n42": (n42([*COUNTS, "7O", 3]), "damaged"),
    "short.chn": (chn(COUNTS)[:400], "damaged"),
    "rounded.spe": (spe([*COUNTS, 2**24 + 3]), "16,777,216 counts"),
    **{f"prose.{end}": (b"No spectrum.\n" * 99, "damaged") for end in ("spe", "cnf", "spc", "pcf")},
    "empty.n42": (b"", "damaged"),
}


@pytest.mark.parametrize("name", DAMAGED)
def test_a_damaged_file_is_refused_and_nothing_else_is_printed(name, capfd):
    data, cause = DAMAGED[name]
    with pytest.raises(InputError, match=f"data.t: {name}: .*{cause}"):
        read(name, data)
    assert capfd.readouterr() == ("", "")


def test_without_the_extra_the_message_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "SpecUtils", None)
    with pytest.raises(InputError, match="needs the 'spectra' extra"):
        read("a.spe", spe(COUNTS))


def spectral_study(channels):
    return study_of("poisson(flat * (60 + s))", constants={"flat": [1] * channels})


def test_observe_takes_each_file_as_one_measurement():
    Path("a.spe").write_bytes(spe(COUNTS))
    Path("b.n42").write_bytes(n42([60] * 128))
    study = spectral_study(128)
    rows = lg.observe(study, ["a.spe", "b.n42"]).rows
    typed = lg.observe(study, {"x": [COUNTS, [60] * 128]}).rows
    assert [row.entropy_drop for row in rows] == [row.entropy_drop for row in typed]
    assert [row.measurements for row in rows] == [1, 2]


def test_observe_refuses_a_spectrum_with_other_channels():
    Path("a.spe").write_bytes(spe(COUNTS))
    with pytest.raises(InputError, match=r"a\.spe: has 128 channels, and x has 64 in the study"):
        lg.observe(spectral_study(64), "a.spe")


def test_observe_does_not_mix_spectra_and_tables_of_measurements():
    Path("a.spe").write_bytes(spe(COUNTS))
    Path("b.csv").write_text(",".join(f"x[{n}]" for n in range(128)) + "\n" + "1," * 128)
    with pytest.raises(InputError, match=r"b\.csv: .*must all be spectra"):
        lg.observe(spectral_study(128), ["a.spe", "b.csv"])


def test_a_spectrum_is_no_scalar():
    Path("a.spe").write_bytes(spe(COUNTS))
    with pytest.raises(InputError, match="spectrum files give one vector"):
        lg.observe(study_of("poisson(1 + s)"), "a.spe")


def undated(data):
    return re.sub(rb"<StartDateTime>.*?</StartDateTime>", b"", data)


def classed(data, *kinds):
    kinds = iter(kinds)
    return re.sub(b"Foreground", lambda _: next(kinds).encode(), data)


THREE = [COUNTS, OTHER, [7] * 128]
ORDERS = {
    "background last.n42": classed(undated(n42(*THREE)), "Foreground", "Foreground", "Background"),
    "mixed.n42": classed(undated(n42(*THREE)), "Foreground", "Background", "Calibration"),
    "earliest last.n42": n42(*THREE).replace(b"01T00:00", b"09T00:00"),
    "commented.n42": n42(*THREE).replace(b"<RadM", b"<!-- <ChannelData>x --><RadM", 1),
    "records.spe": b"$ENDRECORD:\n".join(map(spe, THREE)),
}


@pytest.mark.parametrize("name", ORDERS)
def test_index_counts_in_the_order_of_the_file(name):
    found = [loaded(name, ORDERS[name], index=index) for index in range(3)]
    assert [entry.value.values.tolist() for entry in found] == THREE
    assert [entry.warnings for entry in found] == [()] * 3


def test_compressed_spectra_keep_their_order_too():
    data = undated(n42([9, 8, 0, 3, *COUNTS[5:]], [7] * 128, compression="CountedZeroes"))
    assert read("a.n42", classed(data, "Foreground", "Background"), index=0) == COUNTS


def patched(data, offset, value):
    return data[:offset] + struct.pack("<H", value) + data[offset + 2 :]


@pytest.mark.parametrize("name", ["a.spe", "wide.spe", "a.chn", "a.spc"])
def test_channels_that_start_late_get_a_warning(name):
    late = spe(COUNTS).replace(b"0 127", b"8 135")
    data = {
        "a.spe": late,
        "wide.spe": late.decode().encode("utf-16"),
        "a.chn": patched(chn(COUNTS), 28, 8),
        "a.spc": patched(converted("SpcBinaryInt"), 66, 8),
    }[name]
    entry = loaded(name, data)
    assert entry.value.values.tolist() == COUNTS
    assert "entry [0] is channel 8" in entry.warnings[0]
    assert entry.warnings[0] in lg.observe(spectral_study(128), name).rows[0].warnings
