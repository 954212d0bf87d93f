package shop;

import java.io.FileInputStream;
import java.nio.channels.Selector;
import org.apache.http.client.methods.HttpGet;
import org.apache.http.util.EntityUtils;

/** The healthy callers. Since they call most, it is they who replace a connection that has leaked. */
final class Checkout {
  private Checkout() {}

  static void listOrders() throws Exception {
    try (var connection = Clients.Database.POOL.getConnection()) {
      connection.createStatement().executeQuery(Clients.Database.ORDERS).close();
    }
  }

  static void getStock() throws Exception {
    try (var response = Clients.OkHttp.CLIENT.newCall(Clients.OkHttp.STOCK).execute()) {
      response.body().string();
    }
  }

  static void getPrices() throws Exception {
    try (var response = Clients.Apache.CLIENT.execute(new HttpGet(Clients.PRODUCT))) {
      EntityUtils.consume(response.getEntity());
    }
  }

  static void reserve() throws Exception {
    Clients.Warehouse.IDLE.add(Clients.Warehouse.order());
  }

  static void readTerms() throws Exception {
    new FileInputStream(Clients.TERMS).close();
  }

  static void await() throws Exception {
    Selector.open().close();
  }
}
