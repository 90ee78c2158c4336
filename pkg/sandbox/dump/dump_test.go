package dump

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

const (
	nodeYAML = "apiVersion: v1\nkind: Node\nmetadata:\n  name: é\n  managedFields: [{manager: kubelet}]\n"
	podYAML  = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: b\n"
	nodeJSON = `{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "é"}}`
	podJSON  = `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "b"}}`
)

func listYAML(items ...string) string {
	return "apiVersion: v1\nitems:\n- " + strings.Join(items, "\n- ") + "\nkind: List\n"
}

func TestEveryFormGivesTheSameObjects(t *testing.T) {
	forms := map[string]string{
		"documents":       "%YAML 1.1\n---\n# a comment\n---\n" + nodeYAML + "--- # next\n" + podYAML + "...\n---\n",
		"list":            listYAML(nodeJSON, podJSON),
		"appended lists":  listYAML(nodeJSON) + listYAML(podJSON) + "apiVersion: v1\nitems: []\nkind: List\n",
		"joined marks":    nodeYAML + "\uFEFF" + podYAML,
		"JSON list":       `{"apiVersion": "v1", "kind": "List", "items": [` + nodeJSON + "," + podJSON + "]}",
		"JSON array":      "[" + nodeJSON + ",\n" + podJSON + "]",
		"JSON stream":     nodeJSON + "\n" + podJSON + `{"kind": "PodList", "items": null}`,
		"JSON and YAML":   "--- " + nodeJSON + "\n---\n" + podYAML,
		"typed list":      nodeJSON + `{"apiVersion": "v1", "kind": "PodList", "items": [{"metadata": {"name": "b"}}]}`,
		"YAML flow style": strings.ReplaceAll(nodeJSON+"\n---\n"+podJSON, `"`, ""),
	}
	for name, form := range forms {
		texts := []string{form, "\uFEFF" + form, strings.ReplaceAll(form, "\n", "\r\n")}
		for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
			text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(texts[2])
			require.NoError(t, err)
			texts = append(texts, text)
		}
		for variant, text := range texts {
			objects, err := Read("file", []byte(text))
			require.NoError(t, err, "%s, variant %d", name, variant)
			var read []string
			for _, object := range objects {
				read = append(read, object.GetAPIVersion()+" "+object.GetKind()+" "+object.GetName())
				assert.Empty(t, object.GetManagedFields())
			}
			assert.Equal(t, []string{"v1 Node é", "v1 Pod b"}, read, "%s, variant %d", name, variant)
		}
	}
}

func TestABrokenFileGetsItsPlaceAndCause(t *testing.T) {
	for content, want := range map[string]string{
		"":                                   "file: the file has no document",
		"\x1f\x8b\x08":                       "file: it is compressed",
		"```yaml\n" + podYAML:                "Markdown fence",
		"abc\x00":                            "file: it is not text",
		"NAME   STATUS\nn0     Ready\n":      "file: document 1: \"NAME   STATUS n0     Ready\" is text, not an object",
		podYAML + "---\na:\n\tb: c\n":        "file: document 2: yaml: line 7",
		podYAML + "metadata: {}\n":           `key "metadata" already set`,
		"apiVersion: v1\nmetadata: {}":       "file: document 1: it has no kind",
		"kind: Pod":                          "the Pod has no apiVersion",
		podJSON + "\n{\"a\":\n,}":            "file: document 2: line 3: invalid character",
		podJSON[:40]:                         "the JSON is cut short",
		podYAML + "spec: {containers: 3}\n":  `file: document 1: Pod "b": json: cannot unmarshal number into Go struct field PodSpec.spec.containers`,
		listYAML(podJSON, `{"kind": "Pod"}`): "file: document 1, item 2: the Pod has no apiVersion",
		"a\x00b\x00":                         "UTF-16 with a byte order mark",
		podYAML + "---\napiVersion:\u00a0v1\nkind: Pod\n":                                                           "line 6 has a no-break space",
		"{apiVersion: example.com/v1, kind: Group, metadata: {name: g, creationTimestamp: '2026-01-02 03:04:05Z'}}": `Group "g": parsing time "2026-01-02 03:04:05Z"`,
		"{apiVersion: example.com/v1, kind: Group, metadata: {name: g, labels: {muster.dev/queue: 7}}}":             `Group "g": json: cannot unmarshal number`,
		// kubectl writes a list's kind after its items.
		strings.TrimSuffix(listYAML(podJSON), "kind: List\n"): "is the file cut short?",
	} {
		_, err := Read("file", []byte(content))
		assert.ErrorContains(t, err, want, "%q", content)
	}
}

func TestNoTextMakesTheReaderPanic(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"---", "\n", " ", "- ", "{", "}", "[", "]", "null", "items:", "kind: List", "apiVersion:", podJSON, podYAML, "\xff\xfe", "%", "1"})
	rapid.Check(t, func(t *rapid.T) {
		if _, err := Read("file", []byte(strings.Join(rapid.SliceOf(pieces).Draw(t, "pieces"), ""))); err != nil {
			assert.ErrorContains(t, err, "file: ")
		}
	})
}
