"""Load knowledge/ and check it. knowledge/README.md describes what is checked here."""

from __future__ import annotations

import fnmatch
import re
from dataclasses import dataclass
from pathlib import Path

from audiences import check_audiences, check_shown, restrict_wording
from literal_check import missed_text
from stanzas import Entry, Stanza, read_stanzas, read_table

# In the order in which they are tried on a line.
ROLES = ["benign", "fact", "context", "detail", "cause", "consequence", "carrier", "unknown"]
FINDING_ROLES = {"cause": "certain", "consequence": "likely", "carrier": "possible"}
SEVERITIES = ["note", "warning", "fault"]
CONFIDENCES = ["possible", "likely", "certain"]
CLASSES = ["gpu", "driver", "container", "build", "host", "job", "log"]
ORIGINS = ["kernel", "tool", "job"]
FLAGS = [
    "fallback",
    "nearby",
    "any-device",
    "all-steps",
    "no-reset",
    "inconclusive",
    "exceptions",
    "warns-if-alone",
]
MIN_LITERAL_BYTES = 7
XID_LIMIT = 256
LOOKAHEADS = {"with": "?=", "unless": "?!"}
NAMED_GROUP = r"\(\?<([a-z_]+)>"

WORDING_KEYS = "title meaning suspect next run"
ADVICE_KEYS = f"{WORDING_KEYS} for source"
FINDING_KEYS = f"class traits gravity lasting any-program delay leads-to covers {ADVICE_KEYS}"
VERDICT_KEYS = f"finding role severity confidence evidence flags shows {ADVICE_KEYS}"
# Values that diagnose/ provides for any wording.
COMMON_VALUES = {
    "gpus",
    "gpu",
    "pci",
    "select",
    "cap",
    "usable",
    "usable_memory",
    "trained_to",
    "had_gpu_alone",
    "did_not_grow",
    "stuck_at",
    "owner_name",
    "owner_line",
    "graphs",
    "usable_name",
    "no_reset",
    "gpu_kernel",
    "kernel_line",
    "own_kernel",
    "launch_line",
    "caller_line",
    "in_backward",
    "needs_reboot",
    "under_run",
    "guards_memory",
    "only_gpu",
    "place",
    "script",
    "rerun",
    "rerun_by_id",
    "slow_cause",
    "pip",
    "raised_in",
    "called_from",
    "gpu_model",
    "capability",
    "torch_has_gpu",
    "rebooted",
    "recorded",
    "read_kernel_log",
    "listed_holders",
}

MACROS = {"<PCI>": r"(?<pci>(?:[0-9a-fA-F]{4,8}:)?[0-9a-fA-F]{2}:[0-9a-fA-F]{2}(?:\.[0-7])?)",
          "<SIZE>": r"[\d.]+ ?(?:[KMGT]iB|bytes)",
          "<CUDA_ERROR>": r"(?:CUDA|Cuda|cuda) [Ee]rror(?: code)?[ :=(#]+"}  # fmt: skip

XID_ADVICE = {
    "rerun": "NVIDIA's advice for this code is to restart the program; the GPU needs no reset.",
    "reset": "NVIDIA's advice for this code is to reset the GPU.",
    "reboot": "NVIDIA's advice for this code is to restart the machine.",
    "ignore": "NVIDIA's advice for this code is to ignore it.",
    "-": "",
}


@dataclass
class Knowledge:
    suspects: dict[str, str]
    facts: list[str]
    audiences: list[Stanza]
    findings: list[Stanza]
    signatures: list[Stanza]
    checks: list[Stanza]
    derived_values: list[Stanza]
    gpu_models: list[Stanza]
    cuda_releases: list[Stanza]
    torch_builds: list[Stanza]
    torch_bugs: list[Stanza]
    figures: list[Stanza]
    traits: list[str]
    process_names: list[Stanza]
    cuda_calls: list[Stanza]
    boot_ends: list[Stanza]
    patterns: list[Stanza]
    secret_masks: list[Stanza]
    identity_masks: list[Stanza]
    smi_fields: list[Stanza]
    file_types: list[Stanza]


def is_topic(signature: Stanza) -> bool:
    return signature.head.key == "topic"


def role_of(signature: Stanza) -> str:
    return signature.choice("role", ROLES, "consequence" if is_topic(signature) else "cause")


def flags_of(signature: Stanza) -> list[str]:
    return signature.get("flags").split()


def origin_of(signature: Stanza) -> str:
    if signature.head.key == "xid":
        return "kernel"
    directory = signature.path.parent.name
    return directory if directory in ORIGINS else "tool"


def literals_of(signature: Stanza) -> list[str]:
    """Quotes keep the spaces at a literal's ends."""
    return [re.sub(r'^"(.*)"$', r"\1", entry.value) for entry in signature.all("literal")]


def pattern_of(entry: Entry) -> str:
    source = entry.value
    for macro, expansion in MACROS.items():
        source = source.replace(macro, expansion)
    return source


def python_pattern_of(entry: Entry) -> str:
    return re.sub(NAMED_GROUP, "(", pattern_of(entry))


def captures_of(entry: Entry) -> set[str]:
    """Also checks the pattern, with Python's engine: write what both it and PCRE2 accept."""
    try:
        re.compile(python_pattern_of(entry))
    except re.error as problem:
        raise entry.error(f"bad pattern: {problem}") from None
    return set(re.findall(NAMED_GROUP, pattern_of(entry)))


def links_of(finding: Stanza, key: str, findings: list[Stanza]) -> set[str]:
    linked: set[str] = set()
    for name in finding.get(key).split():
        matched = fnmatch.filter([other.id for other in findings], name)
        if not matched:
            raise finding.need(key).error(f"no finding is called '{name}'")
        linked.update(matched)
    return linked - {finding.id}


def suspects_of(stanza: Stanza) -> list[tuple[str, str]]:
    parts = [entry.value.partition(": ") for entry in stanza.all("suspect")]
    return [(suspect, why) for suspect, _, why in parts]


def steps_of(stanza: Stanza) -> list[tuple[str, str]]:
    """Each `next`, with the `run` that follows it."""
    steps: list[tuple[str, str]] = []
    for entry in stanza.entries:
        if entry.key == "next":
            steps.append((entry.value, ""))
        elif entry.key == "run":
            if not steps or steps[-1][1]:
                raise entry.error("a 'run' must follow its own 'next'")
            steps[-1] = (steps[-1][0], entry.value)
    return steps


def check_wording(stanza: Stanza, suspects: dict[str, str], values: set[str] | None) -> None:
    """`values` is None for a rule, whose values are set in C."""
    steps_of(stanza)
    for entry, (suspect, why) in zip(stanza.all("suspect"), suspects_of(stanza)):
        if suspect not in suspects or not why:
            raise entry.error("expected 'suspect: ID: why', with an ID from tables/suspects.txt")
    for entry in stanza.entries:
        if entry.key not in f"{WORDING_KEYS} evidence".split():
            continue
        text = entry.value.replace("{{", "")
        rest = re.sub(r"\{([!?][a-z_ ]+|[a-z_]+(\|[^{}]*)?)\}", "", text)
        if "{" in rest or "[[" in re.sub(r"\[\[.*?\]\]", "", rest):
            raise entry.error("a '{' or '[[' is not closed, or holds no name")
        for name in " ".join(re.findall(r"\{[!?]?([a-z_ ]+)", text)).split():
            if values is not None and name not in values:
                raise entry.error(f"no pattern captures '{name}'")


def check_verdict(signature: Stanza, findings: list[Stanza]) -> None:
    signature.choice("severity", SEVERITIES, "fault")
    signature.choice("confidence", CONFIDENCES, "certain")
    if set(flags_of(signature)) - set(FLAGS):
        raise signature.need("flags").error(f"the flags are: {', '.join(FLAGS)}")
    if role_of(signature) in FINDING_ROLES:
        finding = signature.need("finding")
        if finding.value not in {known.id for known in findings}:
            raise finding.error(f"no finding is called '{finding.value}'")
    elif signature.find("finding"):
        raise signature.need("finding").error(f"a {role_of(signature)} raises no finding")


def check_literals_cover_pattern(message: Stanza) -> None:
    pattern = message.find("pattern")
    missed = pattern and missed_text(python_pattern_of(pattern), literals_of(message))
    if pattern and missed is not None:
        raise pattern.error(f"it matches '{missed}', which has none of the literals")


def check_message(message: Stanza, messages: list[Stanza], facts: list[str]) -> None:
    message.allow_only(f"literal pattern example refines clears window {VERDICT_KEYS}")
    message.number("window", 0)
    bases = [known for known in messages if known.id in message.get("refines").split()]
    is_short_answer = message.find("pattern") and {role_of(base) for base in bases} == {"context"}
    if not (message.all("literal") or is_short_answer) or not message.all("example"):
        raise message.head.error(f"'{message.id}' needs a 'literal' and an 'example'")
    for entry, literal in zip(message.all("literal"), literals_of(message)):
        if len(literal.encode()) < MIN_LITERAL_BYTES or "  " in literal:
            raise entry.error(f"a literal needs {MIN_LITERAL_BYTES} bytes, and single spaces")
    if message.all("literal"):
        check_literals_cover_pattern(message)
    for entry in message.all("refines") + message.all("clears"):
        if unknown := set(entry.value.split()) - {known.id for known in messages}:
            raise entry.error(f"no signature is called '{min(unknown)}'")
    if role_of(message) == "detail":
        message.need("refines")
    if role_of(message) == "fact" and (message.find("pattern") or not message.find("shows")):
        pattern = message.need("pattern")
        if extra := captures_of(pattern) - set(facts):
            raise pattern.error(f"'{min(extra)}' is not in tables/facts.txt")


def check_figure(figure: Stanza) -> None:
    figure.allow_only("value meaning source")
    figure.need("meaning")
    figure.need("source")
    if not re.fullmatch(r"0x[0-9a-f]+|(0|[1-9]\d*)(\.\d+)?", figure.need("value").value):
        raise figure.need("value").error("'value' must be a number")


def check_derived_values(rows: list[Stanza], values: set[str]) -> None:
    """A row uses only names that are complete above it, so looking one up always ends."""
    for position, row in enumerate(rows):
        captures_of(row.need("pattern"))
        source = row.get("from")
        is_known = source in values or any(above.id == source for above in rows[:position])
        if not is_known or any(below.id == source for below in rows[position:]):
            raise row.head.error(f"'{source}' is no value, or is derived further down")


def check_unique(stanzas: list[Stanza]) -> None:
    seen: set[str] = set()
    for stanza in stanzas:
        if stanza.id in seen:
            raise stanza.head.error(f"'{stanza.id}' is defined twice")
        seen.add(stanza.id)


def xid_signatures(path: Path) -> list[Stanza]:
    """One signature for each code. A row may stand for several, as in "39-41,70"."""
    signatures = []
    for row in read_table(path, "codes finding role severity advice what"):
        advice = XID_ADVICE[row.choice("advice", list(XID_ADVICE), "-")]
        for span in row.id.split(","):
            bounds = re.fullmatch(r"(\d+)(?:-(\d+))?", span)
            if not bounds or int(bounds[2] or bounds[1]) >= XID_LIMIT:
                raise row.head.error(f"'{span}' is no code or range below {XID_LIMIT}")
            for code in range(int(bounds[1]), int(bounds[2] or bounds[1]) + 1):
                place = row.head.place
                entries = [row.need(key) for key in ("finding", "role", "severity")]
                entries.append(Entry("title", f"{row.get('what')} (Xid {code})", place))
                if advice:
                    entries.append(Entry("evidence", advice, place))
                if row.get("advice") == "rerun":
                    entries.append(Entry("flags", "no-reset", place))
                signatures.append(Stanza(path, Entry("xid", f"xid-{code}", place), entries))
    return signatures


def expand_parts(entry: Entry, parts: dict[str, str]) -> None:
    for part in re.findall(r"<[A-Z_]+>", entry.value):
        if part not in parts:
            raise entry.error(f"{part} is not defined above")
        entry.value = entry.value.replace(part, parts[part])


def read_patterns(path: Path, parts: dict[str, str]) -> list[Stanza]:
    """Each stanza ends up with one `pattern`: its alternatives joined, and its parts expanded.
    The file's own parts are added to `parts`."""
    stanzas = read_stanzas(path, "name|part|mask")
    for stanza in stanzas:
        stanza.allow_only("pattern anchored")
        alternatives = stanza.all("pattern") or [stanza.need("pattern")]
        for entry in alternatives:
            expand_parts(entry, parts)
            if stanza.head.key == "mask" and "(?<masked>" not in entry.value:
                raise entry.error("a mask needs a capture called 'masked'")
        source = "|".join(entry.value for entry in alternatives)
        stanza.entries = [*stanza.all("anchored"), Entry("pattern", source, stanza.head.place)]
        if stanza.head.key != "mask":
            part = f"<{stanza.id.upper().replace('-', '_')}>"
            parts[part] = f"(?:{source})" if "|" in source else source
    return stanzas


def of_kind(stanzas: list[Stanza], kind: str) -> list[Stanza]:
    return [stanza for stanza in stanzas if stanza.head.key == kind]


def read_dir(directory: Path, kind: str) -> list[Stanza]:
    paths = sorted(directory.glob("*.txt"))
    return [stanza for path in paths for stanza in read_stanzas(path, kind)]


def read_topics(root: Path) -> list[Stanza]:
    """Each topic ends up with one `pattern`, which includes its `with` and `unless` lines."""
    parts = dict(MACROS)
    read_patterns(root / "tables" / "topic-parts.txt", parts)
    topics = read_dir(root / "topics", "topic")
    for topic in topics:
        topic.allow_only(f"with unless pattern example {VERDICT_KEYS}")
        if not topic.all("example") or not (topic.all("with") or topic.find("pattern")):
            raise topic.head.error(f"'{topic.id}' needs an 'example', and a 'with' or a 'pattern'")
        pattern = topic.find("pattern") or Entry("pattern", "<COMPLAINT>", topic.head.place)
        conditions = topic.all("unless") + topic.all("with")
        for entry in [*conditions, pattern]:
            expand_parts(entry, parts)
            captures_of(entry)
        topic.entries = [e for e in topic.entries if e not in [*conditions, pattern]] + [pattern]
        if conditions:
            tests = "".join(f"({LOOKAHEADS[e.key]}.*?(?:{e.value}))" for e in conditions)
            pattern.value = f"^{tests}.*?(?:{pattern.value})"
    return topics


def load(root: Path) -> Knowledge:
    tables = root / "tables"
    suspects = {row.id: row.get("name") for row in read_table(tables / "suspects.txt", "id name")}
    facts = [row.id for row in read_table(tables / "facts.txt", "key meaning")]
    traits = [row.id for row in read_table(tables / "traits.txt", "trait meaning")]
    findings = read_dir(root / "findings", "finding")
    messages = [m for name in ORIGINS for m in read_dir(root / "messages" / name, "signature")]
    rules = read_dir(root / "rule-wording", "rule")
    topics = read_topics(root)
    xids = xid_signatures(tables / "xids.txt")
    check_unique(findings)
    check_unique(messages + xids + rules + topics)

    values = COMMON_VALUES | set(facts) | {"device", "call"}
    for message in messages:
        values.update(*(captures_of(entry) for entry in message.all("pattern")))
        check_message(message, messages + xids, facts)
    for topic in topics:
        values.update(captures_of(topic.need("pattern")))
    derived = read_table(tables / "derived-values.txt", "name from pattern value")
    check_derived_values(derived, values)
    values.update(row.id for row in derived)
    audiences = read_table(tables / "audiences.txt", "id group implies meaning")
    check_audiences(audiences, values)
    values.update(audience.id for audience in audiences)
    terms = read_table(tables / "audience-terms.txt", "pattern for")
    for stanza in findings + messages + rules + topics:
        check_shown(stanza, "shows", audiences)
        restrict_wording(stanza, terms)
    for finding in findings:
        finding.need("class")
        if unknown := set(finding.get("traits").split()) - set(traits):
            raise finding.need("traits").error(f"'{min(unknown)}' is not in tables/traits.txt")
        finding.allow_only(FINDING_KEYS)
        if not finding.all("title") or not finding.all("meaning"):
            raise finding.head.error(f"'{finding.id}' needs a 'title' and a 'meaning'")
    for stanza in findings + messages + xids + topics:
        check_wording(stanza, suspects, values)
    for rule in rules:
        rule.allow_only(VERDICT_KEYS)
        check_wording(rule, suspects, None)
    for signature in messages + xids + rules + topics:
        check_verdict(signature, findings)

    checks = read_stanzas(root / "unchecked.txt", "unchecked")
    for check in checks:
        check.allow_only("what why how")
    gpu_models = read_table(tables / "gpu-models.txt", "capability first last pattern")
    process_names = read_table(tables / "process-names.txt", "kind pattern")
    for row in gpu_models + process_names:
        captures_of(row.need("pattern"))

    figures = read_stanzas(tables / "figures.txt", "figure")
    check_unique(figures)
    for figure in figures:
        check_figure(figure)
    torch_bugs = read_table(tables / "torch-bugs.txt", "version rule source")
    for bug in torch_bugs:
        if bug.get("rule") not in {rule.id for rule in rules}:
            raise bug.head.error(f"no rule is called '{bug.get('rule')}'")

    secrets = read_patterns(tables / "secrets.txt", {})
    identities = read_patterns(tables / "identities.txt", {})
    formats = read_patterns(tables / "log-patterns.txt", {})
    formats += read_patterns(tables / "tool-patterns.txt", {})
    formats += read_patterns(tables / "speakers.txt", {})
    formats += read_patterns(tables / "run-settings.txt", {})
    patterns = of_kind(formats + secrets + identities, "name")
    check_unique(patterns)

    messages.sort(key=lambda m: ("fallback" in flags_of(m), ROLES.index(role_of(m))))
    return Knowledge(
        suspects,
        facts,
        audiences,
        findings,
        messages + xids + rules + topics,
        checks,
        derived,
        gpu_models,
        read_table(tables / "cuda-drivers.txt", "cuda driver"),
        read_table(tables / "torch-builds.txt", "from-torch to-torch from-cuda to-cuda sm"),
        torch_bugs,
        figures,
        traits,
        process_names,
        read_table(tables / "cuda-calls.txt", "prefix description"),
        read_table(tables / "boot-ends.txt", "id end reason"),
        patterns,
        of_kind(secrets, "mask"),
        of_kind(identities, "mask"),
        read_table(tables / "nvidia-smi-fields.txt", "heading type reading names"),
        read_table(tables / "file-types.txt", "pattern kind name"),
    )
