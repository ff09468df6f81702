# shellcheck shell=bash
# What the scripts here share.

servers=${XDG_CACHE_HOME:-$HOME/.cache}/lakefeed/servers

die() {
    echo "localstack: $*" >&2
    exit 1
}

check_flavor() {
    local known=(mysql57 mysql80 mysql84 mysql9 mariadb minio azurite moto kafka debezium duckdb flink prometheus schemathesis chromium)
    [[ " ${known[*]} " == *" $1 "* ]] || die "unknown flavor '$1': choose one of ${known[*]}"
}

# An installation from PyPI keeps a copy of the constraints that it was made under.
has_current_packages() {
    local constraints
    constraints=$(dirname "${BASH_SOURCE[0]}")/constraints/$1.txt
    [[ ! -e $constraints ]] || cmp --silent "$constraints" "$servers/$1/constraints.txt"
}

# The template is the last thing that install makes, so it also marks a finished installation.
is_installed() {
    [[ -d $servers/$1/template ]] && has_current_packages "$1"
}

# A server holds the lock in its directory for as long as it lives. A process id could be stale.
is_running() {
    [[ -e $1/lock ]] && ! flock --nonblock --shared "$1/lock" true
}

# Ports go out in turn, so that no server gets that of another which is starting, or down for a
# moment. They lie below the range that Linux hands to outgoing connections.
free_port() {
    local count=0 port
    flock 8
    [[ ! -s $servers/ports-given ]] || count=$(<"$servers/ports-given")
    while port=$((10000 + count++ % 22000)); grep -qs ":$(printf %04X "$port") " /proc/net/tcp{,6}; do
        :
    done
    echo "$count" >"$servers/ports-given"
    echo "$port"
} 8>"$servers/ports.lock"

# Prints a Kafka node's settings, followed by the arguments after the first two, which are its data
# directory and its ports.
kafka_settings() {
    local data=$1 ports settings
    read -ra ports <<<"$2"
    settings=$(cat "$(dirname "${BASH_SOURCE[0]}")/kafka/broker.properties" && printf '%s\n' "${@:3}")
    settings=${settings//@DATA@/"$data"} settings=${settings//@PORT@/${ports[0]}}
    for n in 2 3 4; do
        settings=${settings//@PORT$n@/${ports[n - 1]}}
    done
    echo "$settings"
}

# Becomes a JVM that is small and quick to start, unless LAKEFEED_KAFKA_JVM has other options.
exec_kafka_class() {
    local options
    read -ra options <<<"${LAKEFEED_KAFKA_JVM:--Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1}"
    exec java "${options[@]}" -XX:-UsePerfData -Dorg.slf4j.simpleLogger.defaultLogLevel=warn \
        -Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info -cp "$servers/kafka/jars/*" "$@"
}

# Prints, one to a line, the options that make a server small and quick. Skipping fsync loses
# nothing when the server is killed, only when the machine fails.
small_server_options() {
    printf '%s\n' --no-defaults "--user=$(id -un)" --performance-schema=OFF \
        --innodb-flush-method=nosync --innodb-flush-log-at-trx-commit=2 --sync-binlog=0 \
        --innodb-doublewrite=0 --innodb-use-native-aio=0 --innodb-buffer-pool-load-at-startup=0
    case $1 in
        # This build of 5.7 cannot find its own error messages.
        mysql57) printf '%s\n' --innodb-log-file-size=16M "--lc-messages-dir=$servers/$1/share/mysql" ;;
        mariadb) echo --innodb-log-file-size=16M ;;
        *) echo --innodb-redo-log-capacity=32M ;;
    esac
}
