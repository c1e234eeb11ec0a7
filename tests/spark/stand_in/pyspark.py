"""Stands in for spark-submit and for the little of PySpark that the driver uses, in one process.

`--conf spark.test.mishap=NAME` makes one thing go wrong that is hard to bring about on a cluster.
"""

import argparse
import itertools
import runpy
import sys
import time
from types import SimpleNamespace

conf = {}
attempts = itertools.count()
files = {}

StorageLevel = SimpleNamespace(DISK_ONLY=None)
SparkFiles = SimpleNamespace(get=files.get)
TaskContext = SimpleNamespace(get=lambda: SimpleNamespace(cpus=lambda: 2, taskAttemptId=attempts.__next__))


def mishap(name):
    return conf.get("spark.test.mishap") == name


class SparkConf:
    get = conf.get
    setIfMissing = conf.setdefault


class RDD:
    def __init__(self, partitions, compute):
        self.partitions, self.compute, self.cache = partitions, compute, {}

    def getNumPartitions(self):
        return self.partitions

    def persist(self, _level):
        return self

    def mapPartitionsWithIndex(self, function):
        return RDD(self.partitions, lambda index: list(function(index, self.compute(index))))

    def partitionBy(self, reducers, route):
        if mishap("input-grows"):
            with open("input", "a") as file:
                file.write("more\n")
        runs = 2 if mishap("retries") else 1
        outputs = [[self.compute(index) for index in range(self.partitions)] for _ in range(runs)]

        def incoming(reducer):
            sent = [
                [pair for pair in output if route(pair[0]) % reducers == reducer]
                for output in outputs[reducer % runs]
            ]
            pairs = list(itertools.chain(*sent))
            if mishap("retries"):
                pairs.reverse()
            elif mishap("map-twice"):
                pairs += sent[0]
            elif mishap("map-lost"):
                del pairs[: len(sent[0])]
            elif mishap("message-lost"):
                del pairs[0]
            elif mishap("bit-flips"):
                pairs[0] = (reducer, pairs[0][1][:-1] + bytes([pairs[0][1][-1] ^ 1]))
            return pairs

        return RDD(reducers, incoming)


class SparkContext:
    defaultParallelism = 3

    def __init__(self, conf):
        self.getConf = lambda: conf
        self.jobs = 0

    @staticmethod
    def _ensure_initialized():
        pass

    def addFile(self, path):
        files[path.rpartition("/")[2]] = path

    def statusTracker(self):
        return SimpleNamespace(getActiveStageIds=list, getStageInfo=lambda _: None)

    def parallelize(self, items, partitions):
        return RDD(partitions, lambda index: [items[index]])

    def runJob(self, rdd, function, partitions):
        self.jobs += 1
        if mishap("stalls"):
            time.sleep(600)
        if mishap("retries") and self.jobs == 3:
            rdd.cache.clear()
        for index in set(partitions) - rdd.cache.keys():
            rdd.cache[index] = rdd.compute(index)
        return [result for index in partitions for result in function(iter(rdd.cache[index]))]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--master", required=True)
    parser.add_argument("--deploy-mode", choices=["client"])
    parser.add_argument("--conf", action="append", default=[])
    parser.add_argument("command", nargs="+")
    arguments = parser.parse_args()
    conf.update(setting.split("=", 1) for setting in arguments.conf)
    if mishap("no-java"):
        sys.exit("JAVA_HOME is not set")
    sys.modules["pyspark"], sys.argv = sys.modules[__name__], arguments.command
    runpy.run_path(sys.argv[0], run_name="__main__")
