#!/bin/sh
# Fuzzes each parser for some seconds, under ASan and UBSan. Finds stay in build-fuzz/.
# `make fuzz` builds the fuzzers and runs this.
# Usage: fuzz.sh SECONDS [PARSER...]
set -eu
seconds=$1
shift
out=build-fuzz
[ $# -gt 0 ] || set -- kernel job table query csv versions decode document probes stacks cuda box checkpoint capture datagram

# The literals that we know, as a dictionary for the fuzzer, which takes only ASCII.
sed -n 's/^literal: "\{0,1\}\([^"\\]*\)"\{0,1\}$/"\1"/p' knowledge/messages/*/*.txt |
    LC_ALL=C grep -v '[^ -~]' >$out/words.$$
mv $out/words.$$ $out/words # another run may be reading it

for parser; do
    corpus=$out/corpus/$parser
    target=explain
    max_len=4096
    mkdir -p "$corpus"
    case $parser in
    kernel) cp tests/captures/*.dmesg tests/inputs/kernel-* examples/kern.log "$corpus" ;;
    job) cp tests/captures/*.stderr tests/parse/notebook.ipynb examples/train.log "$corpus" ;;
    table) cp tests/captures/nvidia-smi-[gt]* tests/inputs/table-* "$corpus" ;;
    query) for file in tests/captures/nvidia-smi-q.*; do
        tr -s ' \t' ' ' <"$file" | split -C 3000 - "$corpus/${file##*.}-"
    done ;;
    csv) for file in tests/captures/*.csv; do
        awk 'NR % 10 == 1' "$file" >"$corpus/${file##*/}"
    done ;;
    versions) cp tests/captures/collect_env.txt tests/inputs/bug-report.log "$corpus" ;;
    decode)
        target=decode
        gzip -c examples/kern.log >"$corpus/gzip"
        gzip -c examples/kern.log | zstd -q >"$corpus/both"
        iconv -t UTF-16 examples/kern.log | zstd -q >"$corpus/wide"
        xz -c examples/kern.log | bzip2 >"$corpus/xz-in-bzip2"
        tar -cf "$corpus/tar" -b 1 --format=pax -C "$corpus" gzip
        tar -czf "$corpus/tar-gz" examples/kern.log -C "$corpus" tar
        python3 -m zipfile -c "$corpus/zip" examples/kern.log "$corpus/tar"
        ;;
    document)
        target=document
        python3 tests/support/torch_dumps.py "$corpus"
        ;;
    probes)
        target=probes
        split -l 2 tests/fuzz/probe_messages.jsonl "$corpus/"
        ;;
    stacks)
        target=stacks
        cp tests/fuzz/py_spy.txt "$corpus"
        ;;
    cuda)
        target=cuda
        max_len=32768
        python3 tests/support/cuda_core.py "$corpus"
        ;;
    box)
        target=box
        python3 tests/fuzz/box_seeds.py tests/recordings/format-1/recent "$corpus"
        ;;
    checkpoint)
        target=checkpoint
        python3 tests/support/checkpoint_files.py "$corpus"
        ;;
    capture)
        target=capture
        max_len=16384
        for file in tests/capture/saved/*.tar.gz; do gzip -dc "$file" | split -b 8192 - "$corpus/${file##*/}-"; done
        ;;
    datagram)
        target=datagram
        python3 tests/fuzz/datagram_seeds.py "$corpus"
        ;;
    *) echo "fuzz.sh: no parser is called $parser" >&2 && exit 2 ;;
    esac
    if ! $out/tests/fuzz_$target -max_total_time="$seconds" -max_len=$max_len -timeout=20 -dict=$out/words \
        -artifact_prefix="$out/$parser-" "$corpus" 2>"$out/$parser.log"; then
        tail -n 40 "$out/$parser.log"
        exit 1
    fi
    echo "$parser: $(tail -n 1 "$out/$parser.log")"
done
