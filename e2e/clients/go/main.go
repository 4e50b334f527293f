// Writes and reads with franz-go, with records as the lines that kcat prints.
//
//	produce BOOTSTRAP TOPIC [CODEC]            writes the records on standard input
//	consume BOOTSTRAP TOPIC COUNT              prints the first records of partition 0
//	subscribe BOOTSTRAP TOPIC COUNT PROTOCOL   prints the next committed records, as a group
//	copy BOOTSTRAP TOPIC COUNT PROTOCOL TO     copies the next records, as a group: in a transaction
//	                                           that aborts, and again in one that commits
//
// A group is named after its topic.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	null    = "NULL"
	timeout = time.Minute
)

var codecs = map[string]kgo.CompressionCodec{
	"gzip":   kgo.GzipCompression(),
	"snappy": kgo.SnappyCompression(),
	"lz4":    kgo.Lz4Compression(),
	"zstd":   kgo.ZstdCompression(),
}

type poller func(context.Context, int) kgo.Fetches

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	verb, topic, rest := os.Args[1], os.Args[3], os.Args[4:]
	options := []kgo.Opt{kgo.SeedBrokers(os.Args[2]), kgo.AllowAutoTopicCreation()}
	if verb == "produce" {
		for _, codec := range rest {
			options = append(options, kgo.ProducerBatchCompression(codecs[codec]))
		}
		produce(ctx, must(kgo.NewClient(options...)), topic)
		return
	}
	count := must(strconv.Atoi(rest[0]))
	if verb == "consume" {
		start := map[string]map[int32]kgo.Offset{topic: {0: kgo.NewOffset().AtStart()}}
		client := must(kgo.NewClient(append(options, kgo.ConsumePartitions(start))...))
		show(take(ctx, client.PollRecords, count))
		return
	}
	options = append(options,
		kgo.ConsumerGroup(topic), kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if rest[1] == "consumer" {
		options = append(options, kgo.ServerSideBalancer())
	}
	if verb == "copy" {
		options = append(options, kgo.TransactionalID(rest[2]))
		copyTo(ctx, must(kgo.NewGroupTransactSession(options...)), count, rest[2])
		return
	}
	client := must(kgo.NewClient(options...))
	defer client.Close()
	show(take(ctx, client.PollRecords, count))
	check(client.CommitUncommittedOffsets(ctx))
}

func produce(ctx context.Context, client *kgo.Client, topic string) {
	var records []*kgo.Record
	for _, line := range strings.Split(string(must(io.ReadAll(os.Stdin))), "\n") {
		fields := strings.Split(line, "\t")
		record := &kgo.Record{Topic: topic, Key: field(fields[0]), Value: field(fields[1])}
		for _, header := range strings.Split(fields[2], ",") {
			if key, value, found := strings.Cut(header, "="); found {
				record.Headers = append(record.Headers, kgo.RecordHeader{Key: key, Value: field(value)})
			}
		}
		records = append(records, record)
	}
	check(client.ProduceSync(ctx, records...).FirstErr())
}

// An abort takes the session back to its committed offsets, so it reads the records twice.
func copyTo(ctx context.Context, session *kgo.GroupTransactSession, count int, to string) {
	defer session.Close()
	for _, end := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
		var copies []*kgo.Record
		for _, record := range take(ctx, session.PollRecords, count) {
			copies = append(copies, &kgo.Record{Topic: to, Key: record.Key, Value: record.Value})
		}
		check(session.Begin())
		check(session.ProduceSync(ctx, copies...).FirstErr())
		if must(session.End(ctx, end)) != bool(end) {
			log.Fatal("the transaction did not end as asked")
		}
	}
}

func take(ctx context.Context, poll poller, count int) (records []*kgo.Record) {
	for len(records) < count {
		fetches := poll(ctx, count-len(records))
		check(fetches.Err())
		records = append(records, fetches.Records()...)
	}
	return records
}

func show(records []*kgo.Record) {
	for _, record := range records {
		var headers []string
		for _, header := range record.Headers {
			headers = append(headers, header.Key+"="+text(header.Value))
		}
		fmt.Printf("%s\t%s\t%s\n", text(record.Key), text(record.Value), strings.Join(headers, ","))
	}
}

func field(text string) []byte {
	if text == null {
		return nil
	}
	return []byte(text)
}

func text(field []byte) string {
	if field == nil {
		return null
	}
	return string(field)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
