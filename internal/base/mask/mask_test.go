package mask_test

import (
	"baton/internal/base/mask"
	"baton/internal/testenv"
	"bytes"
	"encoding/base64"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// stream masks text that arrives in pieces of the given sizes, over and over.
func stream(m *mask.Masker, text string, sizes ...int) string {
	var out bytes.Buffer
	lines := mask.Lines{Masker: m, Emit: func(block []byte) { out.Write(m.Bytes(block)) }}
	for i := 0; text != ""; i++ {
		n := min(sizes[i%len(sizes)], len(text))
		_, _ = lines.Write([]byte(text[:n]))
		text = text[n:]
	}
	_ = lines.Close()
	return out.String()
}

// slowMask is the rule spelt out: every byte of every occurrence is hidden, and each run of them shows as one mark.
func slowMask(text string, secrets []string) string {
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	var out strings.Builder
	hiddenUntil := -1
	for i := range len(text) {
		for _, secret := range secrets {
			if strings.HasPrefix(text[i:], secret) {
				if i > hiddenUntil {
					out.WriteString(mask.Replacement)
				}
				hiddenUntil = max(hiddenUntil, i+len(secret))
			}
		}
		if i >= hiddenUntil {
			out.WriteByte(text[i])
		}
	}
	return out.String()
}

func TestAnySplitOfTheStreamMasksAlike(t *testing.T) {
	testenv.Property(t, func(t *rapid.T) {
		// A small alphabet makes overlaps common, and is one that no derived form can be spelt in.
		secrets := rapid.SliceOfN(rapid.StringMatching(`[_.]{1,24}`), 1, 4).Draw(t, "secrets")
		piece := rapid.OneOf(rapid.SampledFrom(secrets), rapid.StringMatching(`[_.é \r\n]{0,6}`))
		text := strings.Join(rapid.SliceOfN(piece, 0, 20).Draw(t, "pieces"), "")
		var m mask.Masker
		for _, secret := range secrets {
			m.Add(secret)
		}
		sizes := rapid.SliceOfN(rapid.IntRange(1, 40), 1, 10).Draw(t, "sizes")
		got := stream(&m, text, sizes...)
		if want := slowMask(text, secrets); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestALongLineIsSplitButNotThroughASecret(t *testing.T) {
	const secret = "correct-horse-battery"
	var m mask.Masker
	m.Add(secret)
	for before := mask.MaxLine - len(secret); before <= mask.MaxLine; before++ {
		text := strings.Repeat("x", before) + secret + strings.Repeat("y", 100_000)
		got := stream(&m, text, 4096)
		if strings.Count(got, "\n") != 2 || strings.ReplaceAll(got, "\n", "") != strings.Replace(text, secret, "***", 1) {
			t.Fatalf("wrong with the secret at offset %d", before)
		}
	}
}

func TestDerivedForms(t *testing.T) {
	encode := func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }
	for _, c := range []struct{ secret, printed, want string }{
		{" padded\n", "padded", "***"},
		{"line one\r\n  line two", "line two, line one", "***, ***"},
		{"line one\nline two", `"line one\nline two"`, `"***"`},
		{"hunter2-token", encode("hunter2-token"), "***"},
		{"hunter2-token", encode("hunter2-token\n"), "***bgo="},
		{"hunter2-token", encode("u:hunter2-token"), "dTpo***"},
		{"hunter2-token", encode("x:y:hunter2-token"), "eDp5Omh1***"},
		{"pa$w d!", `pa\$w d! pa\$w\ d\!`, "*** ***"},
		{"pässwörd", `p\u00e4ssw\u00f6rd`, "***"},
		{"key//+1", "key//%2B1", "***"},
		{`a b/"c"`, `a%20b%2F%22c%22 a+b%2F%22c%22 a b/&quot;c&quot; a b/\"c\"`, "*** *** *** ***"},
		{"it's", `it''s it'\''s`, "*** ***"},
		{`"quoted value"`, "quoted value", "***"},
		{"before&after-it", "before& after-it", "*** ***"},
		{" \n", "a b", "a b"},
	} {
		var m mask.Masker
		m.Add(c.secret)
		if got := m.String(c.printed); got != c.want {
			t.Errorf("secret %q: %q became %q, want %q", c.secret, c.printed, got, c.want)
		}
	}
}

func TestWrappedBase64ShowsAtMostAFewBytesAtEachEnd(t *testing.T) {
	testenv.Property(t, func(t *rapid.T) {
		secret := rapid.StringMatching(`[a-z0-9_]{20,150}`).Draw(t, "secret")
		prefix := strings.Repeat("~", rapid.IntRange(0, 80).Draw(t, "prefix"))
		width := rapid.SampledFrom([]int{64, 76}).Draw(t, "width")
		var m mask.Masker
		m.Add(secret)
		shown := 0
		for line := range slices.Chunk([]byte(base64.StdEncoding.EncodeToString([]byte(prefix+secret+"\n"))), width) {
			for piece := range strings.SplitSeq(string(m.Bytes(line)), mask.Replacement) {
				decoded, _ := base64.StdEncoding.DecodeString(piece)
				shown += len(bytes.Trim(decoded, "~\n"))
			}
		}
		if shown > 7 {
			t.Fatalf("%d bytes of the secret show", shown)
		}
		if m.Holds(base64.StdEncoding.EncodeToString([]byte(secret[:15]))) {
			t.Fatal("a common beginning counts as the secret")
		}
	})
}

func FuzzStream(f *testing.F) {
	f.Add("s3cret-value", "a s3cret-value\r\nb", 3)
	f.Fuzz(func(t *testing.T, secret, text string, size int) {
		var m mask.Masker
		m.Add(secret)
		text += secret
		got := stream(&m, text, max(size, 1))
		if whole := stream(&m, text, len(text)+1); got != whole {
			t.Errorf("in pieces %q, but whole %q", got, whole)
		}
		secret = strings.TrimSpace(secret)
		if secret != "" && !strings.Contains(secret, "*") && strings.Contains(got, secret) {
			t.Errorf("%q shows in %q", secret, got)
		}
	})
}
