import com.google.protobuf.DescriptorProtos.FileDescriptorSet;
import com.google.protobuf.Descriptors.Descriptor;
import com.google.protobuf.Descriptors.FileDescriptor;
import com.google.protobuf.DynamicMessage;
import com.google.protobuf.util.JsonFormat;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HexFormat;

/**
 * Takes a descriptor set of one file, whose first message is the type of each line of input: a body in hex, a space,
 * and its value in JSON. Fails unless the two agree, and prints the body that protobuf-java writes for the value.
 */
public class ProtobufPeer {
  public static void main(String[] args) throws Exception {
    var file = FileDescriptorSet.parseFrom(Files.readAllBytes(Path.of(args[0]))).getFile(0);
    Descriptor type = FileDescriptor.buildFrom(file, new FileDescriptor[0]).getMessageTypes().get(0);
    var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = input.readLine()) != null; ) {
      String[] parts = line.split(" ", 2);
      var builder = DynamicMessage.newBuilder(type);
      JsonFormat.parser().merge(parts[1], builder);
      DynamicMessage expected = builder.build();
      DynamicMessage read = DynamicMessage.parseFrom(type, HexFormat.of().parseHex(parts[0]));
      if (!read.equals(expected)) throw new AssertionError("read\n" + read + "\nbut expected\n" + expected);
      System.out.println(HexFormat.of().formatHex(expected.toByteArray()));
    }
  }
}
