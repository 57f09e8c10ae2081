//! Gathers what a user should hear of an import that succeeds, to say each thing once.

use hpf_format::name::escape;
use hpf_format::{Error, ErrorKind};

use crate::member::EncodingGuess;

#[derive(Default)]
pub(super) struct Notices {
    /// The guess most likely to be wrong, and the first name that needed it.
    gravest_guess: Option<(EncodingGuess, Error)>,
}

impl Notices {
    pub(super) fn guessed_encoding(&mut self, guess: EncodingGuess, label: &str, name: &[u8]) {
        if self.gravest_guess.as_ref().is_some_and(|(known, _)| *known >= guess) {
            return;
        }
        let reimport = "if they look wrong, import into a new archive with --encoding, \
                     such as shift_jis, gbk, big5, euc-kr or cp866";
        let (what, hint) = match guess {
            EncodingGuess::ReadAsUtf8 => {
                ("names that state no encoding were read as UTF-8", reimport)
            }
            EncodingGuess::ReadAsCp437 => {
                ("names that state no encoding were read as CP437", reimport)
            }
            EncodingGuess::KeptAsBytes => (
                "an encoding applies only to zips, so names were kept byte for byte",
                "to convert them, unpack it, rename them with `convmv`, and use `hpf pack`",
            ),
        };
        let message = format!("{label}: {what}, such as {}", escape(name));
        let warning = Error::new(ErrorKind::InvalidInput, message).with_hint(hint);
        self.gravest_guess = Some((guess, warning));
    }

    pub(super) fn into_warnings(self) -> Vec<Error> {
        self.gravest_guess.map(|(_, warning)| warning).into_iter().collect()
    }
}
