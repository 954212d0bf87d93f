package shop;

import java.io.FileInputStream;
import java.nio.channels.Selector;
import java.util.List;
import java.util.Vector;
import org.apache.http.client.methods.HttpGet;

/** The callers that leak. */
final class Audit {
  /** The collector would close some of the connections that nothing refers to. */
  private static final List<Object> KEPT = new Vector<>();

  private Audit() {}

  static void auditOrders() throws Exception {
    var statement = Clients.Database.POOL.getConnection().createStatement();
    KEPT.add(statement.executeQuery(Clients.Database.ORDERS)); // site: hikari
  }

  static void auditStock() throws Exception {
    var call = Clients.OkHttp.CLIENT.newCall(Clients.OkHttp.STOCK);
    KEPT.add(call.execute()); // site: okhttp
  }

  static void auditPrices() throws Exception {
    var request = new HttpGet(Clients.PRODUCT);
    KEPT.add(Clients.Apache.CLIENT.execute(request)); // site: httpclient
  }

  static void auditWarehouse() throws Exception {
    KEPT.add(Clients.Warehouse.order());
  }

  static void auditTerms() throws Exception {
    KEPT.add(new FileInputStream(Clients.TERMS)); // site: input-stream
  }

  static void auditQueues() throws Exception {
    KEPT.add(Selector.open()); // site: selector
  }
}
