"""`siruos replay`."""

from typing import Annotated

from typer import BadParameter, Option

from siruos_cli import options, output


def command(
    source: options.Source,
    topic: Annotated[
        str, Option("--topic", metavar="TOPIC", help="Where events go. Created if it is missing.")
    ],
    partitions: Annotated[
        int | None,
        Option("--partitions", min=1, metavar="N", help="Partitions of a new topic. Default: 1."),
    ] = None,
    key: Annotated[
        str | None,
        Option("--key", metavar="COLUMN", help="The Kafka key, such as a card. Default: the id."),
    ] = None,
    rate: Annotated[
        float | None,
        Option("--rate", metavar="N", help="Events a second. Default: as fast as possible."),
    ] = None,
    limit: options.Limit = None,
    label_delay: options.LabelDelay = options.NO_DELAY,
    label_time_field: options.LabelTimeField = None,
    time_field: options.TimeField = None,
    default_label: options.DefaultLabel = None,
    label_topic: Annotated[
        str | None,
        Option("--label-topic", metavar="TOPIC", help="Send the labels to this topic instead."),
    ] = None,
    target: options.Target = None,
    ignore: options.Ignore = None,
    seed: options.Seed = 0,
    bootstrap_servers: options.BootstrapServers = None,
    kafka_config: options.KafkaConfig = None,
    as_json: options.Json = False,
) -> None:
    """Send a file, a dataset or a generated stream to a Kafka topic."""
    import time

    from siruos_producers import open_source
    from siruos_producers.replay import PRODUCER_DEFAULTS, PRODUCER_REQUIRED, replay
    from siruos_producers.topics import ensure_topic
    from siruos_schemas.clients import Cluster

    if rate is not None and not 0 < rate < float("inf"):
        raise BadParameter("it must be a number above 0.", param_hint="--rate")
    rows = open_source(
        source,
        target=target,
        seed=seed,
        limit=limit,
        ignore=ignore or (),
        times=(time_field, label_time_field),
    )
    for note in rows.notes:
        output.note(note)
    cluster = Cluster.load(bootstrap_servers, kafka_config)
    admin = cluster.connect()
    ensure_topic(admin, topic, partitions)
    if label_topic:
        ensure_topic(admin, label_topic, None)

    started = time.perf_counter()
    with output.progress("Replaying", rows.rows) as advance:
        shown = 0

        def show(sent: int) -> None:
            nonlocal shown
            advance(sent - shown)
            shown = sent

        events = replay(
            rows,
            cluster.producer(PRODUCER_REQUIRED, PRODUCER_DEFAULTS),
            topic,
            rate=rate,
            label_delay=label_delay,
            label_topic=label_topic,
            key=key,
            time_field=time_field,
            label_time_field=label_time_field,
            default_label=default_label,
            pace=show,
            admin=admin,
        )
    seconds = time.perf_counter() - started
    if as_json:
        output.print_json({"topic": topic, "events": events, "seconds": seconds})
    else:
        output.say(f"Sent {events:,} events to {topic} in {seconds:.1f} s.")
