import io.netty.bootstrap.Bootstrap;
import io.netty.channel.ChannelInboundHandlerAdapter;
import io.netty.channel.EventLoopGroup;
import io.netty.channel.nio.NioEventLoopGroup;
import io.netty.channel.socket.nio.NioSocketChannel;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;

/**
 * Makes 32 attempts a window, each on threads that the arguments choose:
 *
 * <ul>
 *   <li>{@code netty close|forget}: a new event loop group connects to a broker that is down
 *   <li>{@code executor close|forget}: a new executor runs one task
 *   <li>{@code shared SIZE}: one fixed executor runs every task
 * </ul>
 */
final class Attempts {
    private static final int RATE = 32;
    private static final int LOOPS_PER_GROUP = 4;

    private Attempts() {}

    private static void connect(boolean forget) throws InterruptedException {
        EventLoopGroup group = new NioEventLoopGroup(LOOPS_PER_GROUP);
        Bootstrap client = new Bootstrap().group(group).channel(NioSocketChannel.class);
        if (client.handler(new ChannelInboundHandlerAdapter()).connect("127.0.0.1", 5672).await().isSuccess()) {
            throw new IllegalStateException("the broker is up");
        }
        if (!forget) {
            group.shutdownGracefully(0, 1, TimeUnit.SECONDS);
        }
    }

    private static void compute(ExecutorService executor, boolean keep) throws Exception {
        executor.submit(() -> "report".repeat(10_000).hashCode()).get();
        if (!keep) {
            executor.shutdown();
        }
    }

    public static void main(String[] arguments) throws Exception {
        String scene = arguments[0];
        boolean forget = arguments[1].equals("forget");
        ExecutorService shared =
                scene.equals("shared") ? Executors.newFixedThreadPool(Integer.parseInt(arguments[1])) : null;
        if (scene.equals("netty")) {
            // Loading Netty's classes takes longer than an attempt may be late.
            connect(false);
        }
        Pace pace = Pace.ready();
        for (int count = 0; ; count++) {
            pace.until((double) count / RATE);
            switch (scene) {
                case "netty" -> connect(forget);
                case "executor" -> compute(Executors.newFixedThreadPool(4), forget);
                case "shared" -> compute(shared, true);
                default -> throw new IllegalArgumentException(scene);
            }
        }
    }
}
