#!/bin/sh
# The checks that a release has to pass. Reads files and changes nothing.
status=0

check() {
    name=$1
    shift
    if "$@" >/dev/null; then
        echo "pass $name"
    else
        echo "FAIL $name"
        status=1
    fi
}

check "Every product has a price" awk -F, 'NR > 1 && NF > 1 && $3 + 0 <= 0 { exit 1 }' products.csv
check "No product code is used twice" awk -F, 'NF > 1 && seen[$1]++ { exit 1 }' products.csv
check "The version is well formed" grep -E '[0-9]+\.[0-9]+\.[0-9]+' VERSION
check "The changes have notes" grep -r . changes
exit $status
