import java.io.IOException;
import java.util.concurrent.TimeUnit;

/** The clock of the Java drivers. Times are in windows since the harness released the driver. */
final class Pace {
    private static final double WINDOW_SECONDS = Double.parseDouble(System.getenv("FIELD_WINDOW"));

    private final long released = System.nanoTime();

    private Pace() {}

    /** Says that the driver is ready, and waits for the line that releases it. */
    static Pace ready() throws IOException {
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            System.exit(1);
        });
        System.out.println("ready");
        if (System.in.read() < 0) {
            throw new IOException("never released");
        }
        return new Pace();
    }

    static long millis(double windows) {
        return Math.round(windows * WINDOW_SECONDS * 1000);
    }

    /** Waits until then. A driver that is over an eighth of a window late no longer plays its scene, so it fails. */
    void until(double time) throws InterruptedException {
        long due = released + TimeUnit.MILLISECONDS.toNanos(millis(time));
        TimeUnit.NANOSECONDS.sleep(due - System.nanoTime());
        long late = TimeUnit.NANOSECONDS.toMillis(System.nanoTime() - due);
        if (late > millis(0.125)) {
            throw new IllegalStateException(late + " ms behind its schedule");
        }
    }
}
