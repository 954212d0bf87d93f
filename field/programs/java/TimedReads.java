import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;
import java.nio.channels.SocketChannel;
import java.nio.charset.StandardCharsets;

/**
 * Asks memcached 36 times a window on one connection, and opens a selector to wait for each answer with a timeout. The
 * argument says what becomes of the selector: {@code close} or {@code forget}.
 */
final class TimedReads {
    private static final int RATE = 36;

    private TimedReads() {}

    private static void read(SocketChannel channel, boolean forget) throws IOException {
        Selector selector = Selector.open();
        SelectionKey key = channel.register(selector, SelectionKey.OP_READ);
        if (selector.select(Pace.millis(1)) == 0 || channel.read(ByteBuffer.allocate(1024)) <= 0) {
            throw new IOException("no answer");
        }
        key.cancel();
        if (!forget) {
            selector.close();
        }
    }

    public static void main(String[] arguments) throws Exception {
        try (SocketChannel channel = SocketChannel.open(new InetSocketAddress("127.0.0.1", 11211))) {
            channel.configureBlocking(false);
            Pace pace = Pace.ready();
            for (int count = 0; ; count++) {
                pace.until((double) count / RATE);
                channel.write(StandardCharsets.US_ASCII.encode("get prices:" + count + "\r\n"));
                read(channel, arguments[0].equals("forget"));
            }
        }
    }
}
