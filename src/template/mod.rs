//! The small languages inside a manifest: `{{tags}}`, expr, `when` and `depends`.
