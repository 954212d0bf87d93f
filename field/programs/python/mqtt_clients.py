"""Paho clients, 32 to a window. Each has a network thread, which pings when there is no traffic."""

import argparse
import json
import random

from paho.mqtt import client as mqtt

import pace

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("scene", choices=["jobs", "forgetful-jobs", "devices"])
options = parser.parse_args()

dice = random.Random(72)


def publish(client: mqtt.Client, number: int) -> None:
    reading = {"device": number, "samples": [round(dice.uniform(15, 25), 3) for _ in range(30)]}
    message = client.publish(f"site/7/device/{number}", json.dumps(reading), qos=1)
    message.wait_for_publish(pace.WINDOW / 8)
    if not message.is_published():
        pace.fail("the broker did not take a message")


def session(number: int, due: float) -> None:
    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
    client.connect("127.0.0.1", keepalive=round(pace.WINDOW / 2))
    client.loop_start()
    publish(client, number)
    if options.scene == "jobs":
        client.disconnect()
        client.loop_stop()
    # The other half of the devices have nothing more to report, and only ping.
    elif options.scene == "devices" and number % 2:
        for report in pace.steady(1.5, due):
            pace.until(report)
            publish(client, number)


pace.ready()
# Paho uses select() and three descriptors for each client, so about 340 clients are its limit.
for number, due in enumerate(pace.before(10, pace.steady(32))):
    pace.until(due)
    pace.thread(session, number, due)
pace.forever()
