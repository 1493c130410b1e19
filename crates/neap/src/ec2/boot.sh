set -fu
export HOME="${HOME:-/root}" AWS_REGION="${AWS_REGION:-$region}"
folder=$HOME/neap log=$HOME/neap/boot.log step='start' machine= pass=
deadline=$(($(date +%s) + boot_seconds))
line='
'

left() { seconds=$((deadline - $(date +%s))); echo $((seconds > 1 ? seconds : 1)); }
die() { echo "$1" >&2; exit 1; }
hash_of() { sha256sum <"$1" | cut -c1-64; }

# Secrets go to curl on its standard input, since arguments can be read by any process.
metadata() {
    ticket=$(curl -fsS --noproxy '*' -m 5 --retry 5 -X PUT "$imds/latest/api/token" \
        -H 'X-aws-ec2-metadata-token-ttl-seconds: 60') &&
        printf 'header = "X-aws-ec2-metadata-token: %s"\n' "$ticket" |
        curl -K - -fsS --noproxy '*' -m 5 --retry 5 "$imds/latest/meta-data/$1"
}

# bucket PATH BODY_HASH CURL_ARGUMENT...
bucket() {
    id=${AWS_ACCESS_KEY_ID:-} key=${AWS_SECRET_ACCESS_KEY:-} session=${AWS_SESSION_TOKEN:-}
    if [ -z "$id" ]; then
        keys=$(metadata iam/security-credentials/) &&
            keys=$(metadata "iam/security-credentials/$keys") || return
        field() { printf %s "$keys" | sed -n "s/.*\"$1\" *: *\"\([^\"]*\)\".*/\1/p"; }
        id=$(field AccessKeyId) key=$(field SecretAccessKey) session=$(field Token)
    fi
    store=${AWS_ENDPOINT_URL_S3:-${AWS_ENDPOINT_URL:-https://s3.$AWS_REGION.amazonaws.com}}
    object=${store%/}/$1 body=$2
    shift 2
    {
        printf 'user = "%s:%s"\n' "$id" "$key"
        [ -z "$session" ] || printf 'header = "x-amz-security-token: %s"\n' "$session"
    } | curl -K - -fsS -m "$(left)" --retry 3 --aws-sigv4 "aws:amz:$AWS_REGION:s3" \
        -H "x-amz-content-sha256: $body" "$@" "$object"
}

# controller CALL CURL_ARGUMENT... sets `reply`. The pin takes the place of a certificate authority.
controller() {
    call=$1 heard=$(date +%s)
    shift
    while :; do
        for address in $controllers; do
            reply=$(printf 'header = "authorization: Bearer %s"\n' "$pass" |
                curl -K - -gsS --noproxy '*' --http2 -k --pinnedpubkey "${address#*#}" \
                    --connect-timeout 5 -m "$(left)" -y 30 -w '\n%{http_code}' "$@" \
                    "${address%%#*}/neap.Boot/$call") || continue
            status=${reply##*"$line"} reply=${reply%"$line"*} heard=$(date +%s)
            case $status in
            200) return ;;
            4*) echo "the controller refused this machine: $reply" >&2; return 1 ;;
            esac
        done
        now=$(date +%s)
        [ "$now" -lt "$deadline" ] && [ "$now" -lt $((heard + alone_seconds)) ] || return
        sleep 1
    done
}

report() {
    { echo "cannot $step"; tail -n 40 "$log" | tail -c 2000; } >"$folder/report"
    cat "$folder/report" >&3
    deadline=$(($(date +%s) + 10))
    if [ -n "$report_object" ]; then
        bucket "$report_object" "$(hash_of "$folder/report")" -X PUT --data-binary "@$folder/report"
    elif [ -n "$pass" ]; then
        controller failed --data-binary "@$folder/report"
    fi
}

# However this ends, the machine shuts down, and that terminates it.
exec 3>&2
trap '[ $? = 0 ] || (report); shutdown -h now' EXIT
mkdir -p "$folder/tmp" && cd "$folder" && exec >>"$log" 2>&1 || exit
export TMPDIR="$folder/tmp"

step='read the instance metadata'
imds=${AWS_EC2_METADATA_SERVICE_ENDPOINT:-}
[ -n "$imds" ] || [ "${AWS_EC2_METADATA_DISABLED:-}" != true ] || die 'it is disabled'
imds=${imds:-http://169.254.169.254}
imds=${imds%/}
export AWS_METADATA_ENDPOINT="$imds"
machine=$(metadata instance-id) || exit
# User data runs once, so a machine that is rebooted would idle for ever. An image of it is spared.
case $0 in */cloud/instance*/scripts/*)
    cloud=${0%/instance*}
    mkdir -p "$cloud/scripts/per-boot" &&
        printf '#!/bin/sh\n! grep -qx %s "%s/data/instance-id" || shutdown -h now\n' "$machine" "$cloud" \
            >"$cloud/scripts/per-boot/neap" && chmod +x "$cloud/scripts/per-boot/neap"
    ;;
esac

if [ -n "$controllers" ]; then
    step='reach the controller'
    # Only whoever first claims the machine knows the last word, so a lost reply can be asked for again.
    pass="$request $secret $machine $(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')"
    controller hello || exit
fi

step='fetch the program'
if [ -n "$program_url" ]; then
    curl -gfsSL -m "$(left)" --retry 5 -o neap --url "$program_url"
else
    # A bucket in another region answers with a redirect, which is no failure to curl.
    { [ -n "$program_object" ] && bucket "$program_object" "$(hash_of /dev/null)" -o neap &&
        { [ -z "$controllers" ] || [ "$(hash_of neap)" = "$program_sha256" ]; }; } ||
        { [ -n "$controllers" ] && controller "program/$program_sha256" -o neap; }
fi || exit
[ "$(hash_of neap)" = "$program_sha256" ] || die "its SHA-256 is $(hash_of neap), not $program_sha256"
step='start the program'
chmod +x neap && ./neap --version || exit

step='run the set-up'
printf '%s\n' "$setup" >setup.sh
(limit=$(left) && timeout=$(command -v timeout) && pool_env && "$timeout" -k 5 "$limit" /bin/sh -ex setup.sh) </dev/null 3>&- ||
    case $? in
    124 | 137) die "it was still running after \`boot_timeout\`" ;;
    *) die "it exited with status $?" ;;
    esac

if [ -z "$controllers" ]; then
    step='run the controller'
    ./neap controller --state "$state" --summoned "$request" --offering "$offering" </dev/null 3>&-
    exit
fi
step='join the controller'
controller join || exit
step='run the worker'
# A GPU's device file appears when the driver is first used.
case $resources in *gpu=*) nvidia-smi -L ;; esac
printf %s "$reply" | (pool_env && NEAP_MACHINE=$machine NEAP_MACHINE_DIR=$folder/tmp \
    exec ./neap worker --join /dev/stdin --on-ec2 --resources "$resources" \
    --alone-limit "${alone_seconds}s") 3>&-
