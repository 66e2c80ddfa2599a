#!/usr/bin/env bash
# Prints the share of the core's lines that the seeds and the corpus of `fuzz/run` reach. Needs micromamba.
set -euo pipefail
cd "$(dirname "$0")"
llvm=$(rustc -vV | sed -n 's/^LLVM version: \([0-9]*\).*/\1/p')
tools=$PWD/../target/peers/llvm-$llvm
[[ -x $tools/bin/llvm-cov ]] || micromamba create -qy -p "$tools" -c conda-forge "llvm-tools=$llvm"
out=$PWD/target/coverage
LLVM_PROFILE_FILE=$out/build-%m.profraw RUSTFLAGS='-C instrument-coverage' cargo build --bins --target-dir "$out"
rm -f "$out"/*.profraw
objects=()
for target in $(cargo fuzz list); do
    mkdir -p "corpus/$target"
    LLVM_PROFILE_FILE=$out/$target.profraw "$out/debug/$target" -runs=0 "corpus/$target" "seeds/$target" 2>/dev/null
    objects+=(--object "$out/debug/$target")
done
"$tools/bin/llvm-profdata" merge -o "$out/all.profdata" "$out"/*.profraw
"$tools/bin/llvm-cov" export --format=lcov --instr-profile "$out/all.profdata" "${objects[@]}" >"$out/lcov.info"
for module in client http wire server; do
    awk -F '[:,]' -v module=$module '
        /^SF:/ { is_ours = index($2, "/core/src/" module "/") }
        /^DA:/ && is_ours { lines++; reached += $3 > 0 }
        END { printf "%-7s %5d of %5d lines, %.1f%%\n", module, reached, lines, 100 * reached / lines }' "$out/lcov.info"
done
