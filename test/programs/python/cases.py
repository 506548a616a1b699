"""Small programs. The first argument names the one to run."""

import logging
import os
import random
import sys
import tempfile
import time
import urllib.request
import uuid
from concurrent.futures import ThreadPoolExecutor

from chat import ask, say


def jobs():
    def job(index):
        time.sleep(0.05 if str(index) == os.environ["LATE"] else 0)
        return uuid.uuid4()

    with ThreadPoolExecutor(2) as pool, tempfile.TemporaryDirectory() as folder:
        say(f"{list(pool.map(job, range(2)))} in {os.path.basename(folder)}")


def seeded():
    random.seed(os.environ["SEED"])
    say(str(random.random()))


def session():
    ask({"role": "system", "content": f"Continue session {os.environ['SESSION']}"}, {"role": "user", "content": "Go"})


def logged():
    logging.basicConfig(filename="agent.log", format="%(message)s", level=logging.INFO)
    logging.info("asking")
    say("Hello")
    urllib.request.urlopen(os.environ["SERVICE"])
    logging.info("done")


def interrupted():
    try:
        say("Take your time")
    except KeyboardInterrupt:
        print("bye")


globals()[sys.argv[1]]()
