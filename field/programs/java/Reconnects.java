import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.channels.SocketChannel;
import java.nio.channels.UnresolvedAddressException;

/**
 * Tries 40 times a window to reach a broker whose name no longer resolves. That is no {@code IOException}, so the
 * usual handler misses it. The argument says what then becomes of the channel: {@code close} or {@code forget}.
 */
final class Reconnects {
    private static final int RATE = 40;

    private Reconnects() {}

    private static void connect(boolean forget) throws IOException {
        SocketChannel channel = SocketChannel.open();
        channel.configureBlocking(false);
        try {
            channel.connect(new InetSocketAddress("broker-2.example", 9092));
        } catch (IOException | UnresolvedAddressException error) {
            if (error instanceof IOException || !forget) {
                channel.close();
            }
            throw error;
        }
    }

    public static void main(String[] arguments) throws Exception {
        Pace pace = Pace.ready();
        for (int count = 0; ; count++) {
            pace.until((double) count / RATE);
            try {
                connect(arguments[0].equals("forget"));
            } catch (UnresolvedAddressException error) {
                continue;
            }
            throw new IllegalStateException("the name resolves");
        }
    }
}
