// Tests of the HTTP service at BACKEND_URL, of which some leave connections open.
package orders

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"sync"
	"testing"
	"time"
)

// The time that a test spends between two calls.
const work = 150 * time.Millisecond

var (
	backend = os.Getenv("BACKEND_URL")
	shared  = &http.Client{Transport: &http.Transport{}}
)

func TestMain(m *testing.M) {
	status := m.Run()
	shared.CloseIdleConnections()
	os.Exit(status)
}

func calls(t *testing.T) int {
	t.Helper()
	count, err := strconv.Atoi(os.Getenv("CALLS"))
	if err != nil {
		t.Fatal(err)
	}
	return count
}

func expectOK(t *testing.T, client *http.Client, url string) {
	t.Helper()
	response, err := client.Get(url)
	if err != nil {
		t.Error(err)
		return
	}
	defer response.Body.Close()
	if body, err := io.ReadAll(response.Body); err != nil || string(body) != "ok" {
		t.Errorf("got %q, %v", body, err)
	}
}

func TestCleanServerOfItsOwn(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "ok")
	}))
	defer server.Close()
	expectOK(t, server.Client(), server.URL)
}

func TestCleanClientPerCall(t *testing.T) {
	for range calls(t) {
		client := &http.Client{Transport: &http.Transport{}}
		expectOK(t, client, backend)
		client.CloseIdleConnections()
		time.Sleep(work)
	}
}

func TestCleanSharedClient(t *testing.T) {
	for range 3 {
		time.Sleep(work)
		expectOK(t, shared, backend)
	}
}

// A response whose body is neither read nor closed keeps its connection.
func TestLeakOfBodies(t *testing.T) {
	for range calls(t) {
		response, err := shared.Get(backend)
		if err != nil {
			t.Fatal(err)
		}
		if response.StatusCode != http.StatusOK {
			t.Error(response.Status)
		}
		time.Sleep(work)
	}
}

func TestBurstIntoAPoolThatStaysOpen(t *testing.T) {
	count := calls(t)
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: count}}
	var group sync.WaitGroup
	for range count {
		group.Go(func() { expectOK(t, client, backend+"/together") })
	}
	group.Wait()
	time.Sleep(10 * work)
}

// Gets from a server of its own in each case, with no pause.
func withOwnServers(t *testing.T, finish func(*http.Response)) {
	for range calls(t) {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, "ok")
		}))
		response, err := http.Get(server.URL)
		if err != nil {
			t.Fatal(err)
		}
		finish(response)
		server.Close()
	}
}

func TestEachTidy(t *testing.T) {
	withOwnServers(t, func(response *http.Response) {
		io.Copy(io.Discard, response.Body)
		response.Body.Close()
	})
}

func TestEachSloppy(t *testing.T) {
	withOwnServers(t, func(*http.Response) {})
}

func TestKeepaliveOfTheDefaultClient(t *testing.T) {
	expectOK(t, http.DefaultClient, backend)
}
