"""Sends the messages of a JSON file to Kafka, with a client that is not ours."""
import json
import sys


def unhex(text):
    return None if text is None else bytes.fromhex(text)


def with_librdkafka(job):
    from confluent_kafka import Producer

    settings = {"bootstrap.servers": job["brokers"], "linger.ms": 50, "log_level": 0}
    transactional = any("transaction" in message for message in job["messages"])
    if transactional:
        settings["transactional.id"] = job["topic"]
    for codec in job.get("codecs", ["none"]):
        producer = Producer({**settings, "compression.type": codec})
        if transactional:
            producer.init_transactions(30)
        for message in job["messages"]:
            if transactional:
                producer.begin_transaction()
            producer.produce(
                job["topic"], unhex(message["value"]), unhex(message["key"]), message.get("partition", -1)
            )
            if transactional:
                producer.flush(30)
                getattr(producer, f"{message['transaction']}_transaction")(30)
        assert producer.flush(30) == 0


with open(sys.argv[1]) as file:
    with_librdkafka(json.load(file))
