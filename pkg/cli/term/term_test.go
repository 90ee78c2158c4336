package term

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestEscape(t *testing.T) {
	assert.Equal(t, `a\x1b[2J\r\n\u009b\u202e\xff "é" \`, Escape("a\x1b[2J\r\n\u009b\u202e\xff \"é\" \\"))
}

type message struct{ Text string }

func (m message) Print(p *Printer) {
	p.Paragraph(Bold, m.Text)
	table := NewTable("A", "B")
	table.Add(Text(m.Text), Text(m.Text))
	p.Table(table)
}

func TestNoFormatWritesAControlCharacter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		report := message{rapid.String().Draw(t, "text")}
		for _, format := range []Format{"", "json", "yaml"} {
			var out bytes.Buffer
			require.NoError(t, format.Write(&out, report))
			assert.False(t, strings.ContainsFunc(out.String(), func(r rune) bool { return r != '\n' && unicode.IsControl(r) }), "%s: %q", format, &out)
			if format == "json" {
				var read message
				require.NoError(t, json.Unmarshal(out.Bytes(), &read))
				assert.Equal(t, report, read)
			}
		}
	})
}

func TestATableFitsTheTerminal(t *testing.T) {
	table := NewTable("NAME", "EMPTY", "STATUS")
	table.Add(Text("train"), nil, Text("a queue is at its limit for now"))
	table.Add(Text("x"), nil, Text("running"))
	for width, want := range map[int]string{
		0:  "NAME   STATUS\ntrain  a queue is at its limit for now\nx      running\n",
		30: "NAME   STATUS\ntrain  a queue is at its limit\n       for now\nx      running\n",
		24: "NAME   STATUS\ntrain\n    a queue is at its\n    limit for now\nx      running\n",
	} {
		var out bytes.Buffer
		p := New(&out)
		p.Width = width
		p.Table(table)
		assert.Equal(t, want, out.String())
	}
}

func TestList(t *testing.T) {
	for items, want := range map[string]string{"": "", "a": "a", "a b": "a and b", "a b c d e": "a, b, c, d and e", "a b c d e f": "a, b, c, d and 2 more"} {
		assert.Equal(t, want, List(strings.Fields(items)))
	}
}

type sheet [][]string

func (sheet) Print(*Printer)     {}
func (s sheet) Rows() [][]string { return s }

func TestCSVKeepsTextAsText(t *testing.T) {
	var out bytes.Buffer
	require.NoError(t, CSV.Write(&out, sheet{{"=1+1", " @a", "-b", "-10", "a,\"b\"", "\x1b[2J", "é", ""}}))
	assert.Equal(t, `'=1+1,' @a,'-b,-10,"a,""b""",\x1b[2J,é,`+"\n", out.String())
}
