import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.util.ArrayList;
import java.util.List;

/**
 * Asks the backend on port 8080 for 36 products a window. The argument says with which client: {@code shared}, or
 * {@code each}, where every request makes one that stays referenced.
 */
final class Products {
    private static final int RATE = 36;

    private Products() {}

    private static void fetch(HttpClient client, int product) throws IOException, InterruptedException {
        HttpRequest request = HttpRequest.newBuilder(URI.create("http://127.0.0.1:8080/item?id=" + product)).build();
        int status = client.send(request, HttpResponse.BodyHandlers.ofString()).statusCode();
        if (status != 200) {
            throw new IllegalStateException("status " + status);
        }
    }

    private static boolean outOfDescriptors(Throwable error) {
        return error != null
                && (String.valueOf(error.getMessage()).contains("Too many open files")
                        || outOfDescriptors(error.getCause()));
    }

    public static void main(String[] arguments) throws Exception {
        boolean each = arguments[0].equals("each");
        List<HttpClient> clients = new ArrayList<>(List.of(HttpClient.newHttpClient()));
        // The first call is slow, as it loads the classes, so it comes before the clock starts.
        fetch(clients.get(0), 0);
        Pace pace = Pace.ready();
        for (int count = 0; ; count++) {
            double time = (double) count / RATE;
            pace.until(time);
            try {
                if (each) {
                    clients.add(HttpClient.newHttpClient());
                }
                fetch(clients.get(clients.size() - 1), count);
            } catch (IOException | RuntimeException | InternalError error) {
                if (!each || !outOfDescriptors(error)) {
                    throw error;
                }
                System.out.printf("%.2f W: %s%n", time, error);
            }
        }
    }
}
