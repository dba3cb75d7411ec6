#!/bin/bash
# Checks a running daemon with nothing but curl. It touches only tensors of its own, named smoke-*.
#
#   smoke.sh [URL [TOKEN]]     http://, https:// or unix:PATH
#
# The defaults are $SCATTERD_URL and $SCATTERD_TOKEN. $SCATTERD_CA_FILE names an authority to trust.
set -euo pipefail

url=${1:-${SCATTERD_URL:-http://127.0.0.1:8470}}
token=${2:-${SCATTERD_TOKEN:-}}
name=smoke-$$-$RANDOM

base=${url%/}
options=(--silent --show-error --globoff --max-time 120 --noproxy 'localhost,127.0.0.1,::1')
if [[ $url == unix:* ]]; then
    options+=(--unix-socket "${url#unix:}")
    base=http://localhost
fi
if [[ -n ${SCATTERD_CA_FILE:-} ]]; then
    options+=(--cacert "$SCATTERD_CA_FILE")
fi

# expect STATUS TEXT METHOD PATH [CURL ARGUMENT]...: the reply, left in $reply, contains TEXT.
expect() {
    local status=$1 text=$2 method=$3 path=$4 output
    shift 4
    # The token goes through a pipe, since arguments are visible to other users.
    output=$(curl "${options[@]}" --header @<(echo "${token:+Authorization: Bearer $token}") \
        --write-out '%{http_code}' --request "$method" "$base$path" "$@")
    reply=${output%???}
    if [[ ${output: -3} != "$status" || $reply != *"$text"* ]]; then
        echo "FAILED $method $path: expected $status $text, got ${output: -3} $reply" >&2
        exit 1
    fi
    echo "ok $status $method $path"
}

member() {
    [[ $reply =~ \"$1\":\"([^\"]+)\" ]] && echo "${BASH_REMATCH[1]}"
}

expect 200 '' GET /healthz
expect 200 '' GET /readyz
expect 200 '"workers":' GET /v1
expect 200 '"ScatterNd"' GET /v1/ops
if [[ -n $token ]]; then
    token='' expect 401 '"code":361001' GET /v1
fi

# The ttl clears up after a run that fails.
tensor=/v1/tensors/$name
expect 201 '"bytes":48' PUT "$tensor?ttl=600" \
    --data '{"dtype":"float32","data":[[0,1,2,3],[4,5,6,7],[8,9,10,11]]}'
expect 200 "\"$name\"" GET "/v1/tensors?prefix=$name"

call='"self":"'$name'","dim":1,"reduce":"add"'
expect 201 '"workspace_size":' POST /v1/ops/Scatter/workspace-size --data '{'"$call"',
    "index":{"dtype":"int64","data":[[0,0,2],[1,0,2]]},
    "src":{"dtype":"float32","data":[[-1,-2,-3],[-4,-5,-6]]}}'
execute="/v1/executors/$(member executor)/execute?format=values"
expect 200 '[-3,1,-1,3,-1,1,0,7,8,9,10,11]' POST "$execute"
expect 409 '"code":161002' POST "$execute"

expect 400 'index[0][0] is 4' POST /v1/ops/Scatter \
    --data '{'"$call"',"index":{"dtype":"int64","data":[[4]]},"src":1,"inplace":true}'

expect 201 '' POST /v1/streams
stream=$(member stream)
expect 202 '' POST /v1/ops/Scatter --data '{'"$call"',"stream":"'"$stream"'",
    "index":{"dtype":"int64","data":[[3,3]]},"src":10,"inplace":true}'
expect 200 '' POST "/v1/streams/$stream/synchronize"
expect 204 '' DELETE "/v1/streams/$stream"
expect 200 '' POST /v1/ops/ScatterNd \
    --data '{"input":"'$name'","indices":[[0,1]],"updates":[5],"reduce":"add","inplace":true}'
expect 200 '[0,6,2,23]' POST '/v1/ops/GatherNd?format=values' \
    --data '{"input":"'$name'","indices":{"dtype":"int64","data":[0]}}'

expect 200 '"shape":[2,3]' PUT "$tensor?dtype=uint8&shape=2,3&ttl=600" --data-binary abcdef
expect 200 '' PATCH "$tensor?offset=2" --data-binary XY
expect 206 bXYe GET "$tensor?format=raw" --range 1-4

expect 204 '' DELETE "$tensor"
expect 404 '"code":161001' GET "$tensor"
echo "$url works"
