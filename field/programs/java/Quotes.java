import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.WebSocket;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;

/**
 * Opens 33 websockets a window through a relay on port 15001, and asks for a quote on each. The argument says what follows:
 * {@code close}, {@code forget}, or {@code stay}, where every other one asks again in each window and the rest ping.
 */
final class Quotes {
    private static final int RATE = 33;
    private static final URI RELAY = URI.create("ws://127.0.0.1:15001/chat");
    private static final String REQUEST = "{\"quote\":[" + "\"XS0000000001\",".repeat(15) + "\"XS0000000002\"]}";

    private Quotes() {}

    private static WebSocket open(HttpClient client) {
        WebSocket socket = client.newWebSocketBuilder().buildAsync(RELAY, new WebSocket.Listener() {}).join();
        return socket.sendText(REQUEST, true).join();
    }

    public static void main(String[] arguments) throws Exception {
        HttpClient client = HttpClient.newHttpClient();
        // The first call is slow, as it loads the classes, so it comes before the clock starts.
        open(client).sendClose(WebSocket.NORMAL_CLOSURE, "").join();
        List<WebSocket> staying = new ArrayList<>();
        Pace pace = Pace.ready();
        for (int count = 0; ; count++) {
            pace.until((double) count / RATE);
            WebSocket socket = open(client);
            switch (arguments[0]) {
                case "close" -> socket.sendClose(WebSocket.NORMAL_CLOSURE, "").join();
                case "stay" -> staying.add(socket);
                case "forget" -> {}
                default -> throw new IllegalArgumentException(arguments[0]);
            }
            for (int user = count % RATE; user < staying.size() - 1; user += RATE) {
                WebSocket old = staying.get(user);
                (user % 2 == 0 ? old.sendText(REQUEST, true) : old.sendPing(ByteBuffer.allocate(4))).join();
            }
        }
    }
}
