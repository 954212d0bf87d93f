import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.channels.Selector;
import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.Executor;

/** A pool that gains 32 event loops a window, each a thread that waits in its own selector. Each gets a task a window. */
final class EventLoops {
    private static final int RATE = 32;

    private EventLoops() {}

    private record Loop(Selector selector, Queue<Runnable> tasks) implements Executor, Runnable {
        @Override
        public void execute(Runnable task) {
            tasks.add(task);
            selector.wakeup();
        }

        @Override
        public void run() {
            try (selector) {
                while (true) {
                    selector.select();
                    for (Runnable task = tasks.poll(); task != null; task = tasks.poll()) {
                        task.run();
                    }
                }
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
        }
    }

    public static void main(String[] arguments) throws Exception {
        List<Loop> loops = new ArrayList<>();
        Pace pace = Pace.ready();
        for (int count = 0; ; count++) {
            pace.until((double) count / RATE);
            Loop loop = new Loop(Selector.open(), new ConcurrentLinkedQueue<>());
            new Thread(loop).start();
            loops.add(loop);
            for (int index = count % RATE; index < loops.size(); index += RATE) {
                CompletableFuture.supplyAsync(System::nanoTime, loops.get(index)).join();
            }
        }
    }
}
