import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.avro.Conversions;
import org.apache.avro.Schema;
import org.apache.avro.data.TimeConversions;
import org.apache.avro.generic.GenericData;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.io.EncoderFactory;
import org.apache.avro.util.RandomData;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * Apache Avro and the Java Kafka client, as the other side of a topic. Arguments: write or read, the brokers, the topic.
 *
 * <p>Standard input is a JSON list of cases: a schema `id`, the `schema`, and either `json`, a datum in Avro's JSON
 * encoding, or the `seed` of a random datum. `write` sends each datum in a Confluent frame. `read` takes one message
 * for each case and prints whether it equals the datum, and how it looks with logical types applied.
 */
public class AvroPeer {
  static final ObjectMapper JSON = new ObjectMapper();
  static final GenericData PLAIN = new GenericData();
  static final GenericData LOGICAL = new GenericData();

  static {
    LOGICAL.addLogicalTypeConversion(new Conversions.DecimalConversion());
    LOGICAL.addLogicalTypeConversion(new Conversions.UUIDConversion());
    LOGICAL.addLogicalTypeConversion(new TimeConversions.DateConversion());
    LOGICAL.addLogicalTypeConversion(new TimeConversions.TimestampMillisConversion());
    LOGICAL.addLogicalTypeConversion(new TimeConversions.TimestampMicrosConversion());
  }

  record Case(Schema schema, byte[] frame) {}

  public static void main(String[] args) throws Exception {
    var cases = new ArrayList<Case>();
    for (JsonNode node : JSON.readTree(System.in)) cases.add(parse(node));
    Map<String, Object> config = Map.of("bootstrap.servers", args[1]);
    if (args[0].equals("write")) write(config, args[2], cases);
    else System.out.println(JSON.writeValueAsString(read(config, args[2], cases)));
  }

  static Case parse(JsonNode node) throws IOException {
    var schema = new Schema.Parser().parse(node.get("schema").toString());
    Object datum =
        node.has("json")
            ? new GenericDatumReader<>(schema, schema, PLAIN)
                .read(null, DecoderFactory.get().jsonDecoder(schema, node.get("json").asText()))
            : new RandomData(PLAIN, schema, 1, node.get("seed").asLong()).iterator().next();
    var frame = new ByteArrayOutputStream();
    frame.write(ByteBuffer.allocate(5).put((byte) 0).putInt(node.get("id").asInt()).array());
    // The blocking encoder writes lists and maps in blocks with sizes, a form that few other writers use.
    var encoder = new EncoderFactory().configureBlockSize(64).blockingBinaryEncoder(frame, null);
    new GenericDatumWriter<>(schema, PLAIN).write(datum, encoder);
    encoder.flush();
    return new Case(schema, frame.toByteArray());
  }

  static void write(Map<String, Object> config, String topic, List<Case> cases) throws Exception {
    try (var producer = new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer())) {
      for (var item : cases) producer.send(new ProducerRecord<>(topic, item.frame())).get();
    }
  }

  static List<Object> read(Map<String, Object> config, String topic, List<Case> cases) throws IOException {
    var results = new ArrayList<Object>();
    try (var consumer = new KafkaConsumer<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
      var partitions = List.of(new TopicPartition(topic, 0));
      consumer.assign(partitions);
      consumer.seekToBeginning(partitions);
      while (results.size() < cases.size()) {
        var messages = consumer.poll(Duration.ofSeconds(60));
        if (messages.isEmpty()) throw new IOException("Only " + results.size() + " messages arrived");
        for (var message : messages) results.add(compare(cases.get(results.size()), message.value()));
      }
    }
    return results;
  }

  static Object compare(Case expected, byte[] frame) throws IOException {
    var schema = expected.schema();
    boolean equal =
        ByteBuffer.wrap(frame, 0, 5).equals(ByteBuffer.wrap(expected.frame(), 0, 5))
            && decode(PLAIN, schema, frame).equals(decode(PLAIN, schema, expected.frame()));
    return Map.of("equal", equal, "text", LOGICAL.toString(decode(LOGICAL, schema, frame)));
  }

  static Object decode(GenericData model, Schema schema, byte[] frame) throws IOException {
    var decoder = DecoderFactory.get().binaryDecoder(frame, 5, frame.length - 5, null);
    Object datum = new GenericDatumReader<>(schema, schema, model).read(null, decoder);
    if (!decoder.isEnd()) throw new IOException("Bytes are left over after " + datum);
    return datum;
  }
}
