import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.util.Properties;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/** Kafka Streams with exactly_once_v2 and a cached RocksDB store, through the Processor API. */
public class KafkaStreamsApp implements Processor<String, byte[], String, byte[]> {
    public static class Run {
        public String pipeline, run_id, status;
        public long completed_ms, max_event_time_ms, rows_written;
    }

    // Positions in a pipeline's state.
    static final int COMPLETED = 0, WATERMARK = 8, SILENT = 16, STATE_BYTES = 24;
    static final ObjectMapper JSON = new ObjectMapper();
    static final ObjectReader RUNS = JSON.readerFor(Run.class);
    static final AtomicBoolean STARTED = new AtomicBoolean();
    static JsonNode job;

    ProcessorContext<String, byte[]> context;
    KeyValueStore<String, byte[]> store;
    long remaining;

    @Override
    public void init(ProcessorContext<String, byte[]> context) {
        this.context = context;
        store = context.getStateStore("state");
        remaining = job.get("end_offsets").get(context.taskId().partition()).asLong();
    }

    @Override
    public void process(Record<String, byte[]> record) {
        if (!STARTED.get() && !STARTED.getAndSet(true)) {
            System.out.println("\nmark first-record " + System.currentTimeMillis());
        }
        try {
            Run run = RUNS.readValue(record.value());
            if (run.status.equals("success")) track(run, record);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
        // A partition's last record asks for a commit, so the run never waits out the interval.
        if (--remaining == 0) context.commit();
    }

    void track(Run run, Record<String, byte[]> record) throws IOException {
        byte[] stored = store.get(record.key());
        ByteBuffer state = ByteBuffer.wrap(stored == null ? new byte[STATE_BYTES] : stored.clone());
        long completed = state.getLong(COMPLETED);
        if (run.rows_written == 0) {
            state.putLong(SILENT, state.getLong(SILENT) + 1);
            JsonNode silent = JSON.createObjectNode().put("pipeline", run.pipeline).put("run_id", run.run_id);
            context.forward(record.withValue(JSON.writeValueAsBytes(silent)));
        } else if (run.completed_ms > completed
                || run.completed_ms == completed && run.max_event_time_ms > state.getLong(WATERMARK)) {
            state.putLong(COMPLETED, run.completed_ms).putLong(WATERMARK, run.max_event_time_ms);
        } else {
            return;
        }
        store.put(record.key(), state.array());
    }

    public static void main(String[] args) throws IOException {
        job = JSON.readTree(args[0]);
        Properties settings = new Properties();
        settings.put("bootstrap.servers", job.get("broker").asText());
        settings.put("application.id", job.get("app_id").asText());
        settings.put("state.dir", job.get("folder").asText());
        settings.put("default.key.serde", Serdes.StringSerde.class);
        settings.put("default.value.serde", Serdes.ByteArraySerde.class);
        settings.put("processing.guarantee", "exactly_once_v2");
        // Every commit empties the cache, and this guarantee's default is one each 100 ms.
        settings.put("commit.interval.ms", 5000);
        settings.put("statestore.cache.max.bytes", 64 << 20);
        settings.put("num.stream.threads", job.get("threads").asInt());
        settings.put("consumer.max.poll.records", 10_000);
        settings.put("buffered.records.per.partition", 20_000);
        settings.put("producer.batch.size", 256 << 10);
        settings.put("enable.metrics.push", false);

        var rocksDb = Stores.persistentKeyValueStore("state");
        var store = Stores.keyValueStoreBuilder(rocksDb, Serdes.String(), Serdes.ByteArray());
        Topology topology = new Topology()
                .addSource("runs", job.get("topic").asText())
                .addProcessor("track", KafkaStreamsApp::new, "runs")
                .addStateStore(store.withCachingEnabled(), "track")
                .addSink("silent", job.get("output").asText(), "track");
        new KafkaStreams(topology, settings).start();
    }
}
