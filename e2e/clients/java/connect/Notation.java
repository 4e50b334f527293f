import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.joining;

import java.io.ByteArrayOutputStream;
import java.math.BigDecimal;
import java.util.Date;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.StringJoiner;
import org.apache.kafka.common.record.TimestampType;
import org.apache.kafka.connect.connector.ConnectRecord;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.data.SchemaAndValue;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.header.ConnectHeaders;
import org.apache.kafka.connect.header.Header;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.sink.SinkRecord;
import org.apache.kafka.connect.source.SourceRecord;

/** The inputs and results of cases, as node/data/tests/it/notation.rs describes them. */
final class Notation {
    private Notation() {}

    static JsonConverter json(boolean hasSchemas) {
        JsonConverter converter = new JsonConverter();
        converter.configure(Map.of("schemas.enable", hasSchemas, "replace.null.with.default", false), false);
        return converter;
    }

    static byte[] bytes(String text) {
        if (text.equals("<null>")) {
            return null;
        }
        String[] pieces = text.replace("<empty>", "").split("%", -1);
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        bytes.writeBytes(pieces[0].getBytes(UTF_8));
        for (int at = 1; at < pieces.length; at++) {
            bytes.write(Integer.parseInt(pieces[at].substring(0, 2), 16));
            bytes.writeBytes(pieces[at].substring(2).getBytes(UTF_8));
        }
        return bytes.toByteArray();
    }

    static SchemaAndValue data(String text) {
        String[] parts = (text.contains(" :: ") ? text : "null :: " + text).split(" :: ", 2);
        String envelope = "{\"schema\":" + parts[0] + ",\"payload\":" + parts[1] + "}";
        return json(true).toConnectData("t", envelope.getBytes(UTF_8));
    }

    static ConnectRecord<?> record(String text) {
        String[] parts = text.split(" \\| ");
        SchemaAndValue value = data(parts[0]);
        SchemaAndValue key = SchemaAndValue.NULL;
        ConnectHeaders headers = new ConnectHeaders();
        String topic = "t";
        long timestamp = 1_700_000_000_123L;
        for (int at = 1; at < parts.length; at++) {
            String[] words = parts[at].split(" ", 2);
            switch (words[0]) {
                case "key" -> key = data(words[1]);
                case "topic" -> topic = words[1];
                case "timestamp" -> timestamp = Long.parseLong(words[1]);
                case "header" -> headers.add(words[1].split(" ")[0], data(words[1].split(" ", 2)[1]));
                default -> {}
            }
        }
        if (List.of(parts).contains("source")) {
            return new SourceRecord(null, null, topic, null, key.schema(), key.value(),
                    value.schema(), value.value(), null, headers);
        }
        return new SinkRecord(topic, 1, key.schema(), key.value(), value.schema(), value.value(),
                2, timestamp, TimestampType.CREATE_TIME, headers);
    }

    private static String escape(byte[] bytes) {
        StringBuilder text = new StringBuilder();
        for (byte it : bytes) {
            text.append(it >= ' ' && it <= '~' && it != '%' ? (char) it : String.format("%%%02X", it));
        }
        return text.toString();
    }

    static String show(byte[] bytes) {
        return bytes == null ? "<null>" : bytes.length == 0 ? "<empty>" : escape(bytes);
    }

    static String show(SchemaAndValue data) {
        return (data.schema() == null ? "" : schema(data.schema()) + " :: ") + value(data.value());
    }

    private static String schema(Schema schema) {
        if (schema == null) {
            return "null";
        }
        StringBuilder text = new StringBuilder(switch (schema.type()) {
            case ARRAY -> "[" + schema(schema.valueSchema()) + "]";
            case MAP -> "map(" + schema(schema.keySchema()) + " " + schema(schema.valueSchema()) + ")";
            case STRUCT -> schema.fields().stream()
                    .map(it -> it.name() + ":" + schema(it.schema()))
                    .collect(joining(" ", "(", ")"));
            default -> schema.type().name().toLowerCase(Locale.ROOT);
        });
        if (schema.name() != null) {
            text.append("/" + schema.name().replace("org.apache.kafka.connect.data.", ""));
        }
        text.append(schema.version() == null ? "" : "/v" + schema.version());
        text.append(schema.doc() == null ? "" : "/'" + schema.doc() + "'");
        if (schema.parameters() != null) {
            schema.parameters().forEach((name, it) -> text.append("/" + name + "=" + it));
        }
        text.append(schema.isOptional() ? "?" : "");
        return text + (schema.defaultValue() == null ? "" : "=" + value(schema.defaultValue()));
    }

    private static String value(Object value) {
        if (value instanceof String text) {
            return "\"" + escape(text.getBytes(UTF_8)) + "\"";
        } else if (value instanceof byte[] bytes) {
            return "b\"" + escape(bytes) + "\"";
        } else if (value instanceof Date date) {
            return date.getTime() + "ms";
        } else if (value instanceof List<?> items) {
            return items.stream().map(Notation::value).collect(joining(" ", "[", "]"));
        } else if (value instanceof Struct struct) {
            return struct.schema().fields().stream()
                    .map(it -> value(struct.getWithoutDefault(it.name())))
                    .collect(joining(" ", "(", ")"));
        } else if (value instanceof Map<?, ?> map) {
            return map.entrySet().stream()
                    .map(it -> value(it.getKey()) + ":" + value(it.getValue()))
                    .sorted()
                    .collect(joining(" ", "{", "}"));
        }
        Map<Class<?>, String> suffixes = Map.of(Byte.class, "i8", Short.class, "i16",
                Integer.class, "i32", Float.class, "f32", Double.class, "f64", BigDecimal.class, "dec");
        return value == null ? "null" : value + suffixes.getOrDefault(value.getClass(), "");
    }

    static List<String> parts(ConnectRecord<?> record) {
        StringJoiner headers = new StringJoiner(", ", "headers [", "]");
        for (Header header : record.headers()) {
            headers.add(header.key() + "=" + show(new SchemaAndValue(header.schema(), header.value())));
        }
        return List.of(
                "topic " + record.topic(),
                "key-schema " + schema(record.keySchema()),
                "key " + value(record.key()),
                "schema " + schema(record.valueSchema()),
                "value " + value(record.value()),
                headers.toString());
    }
}
