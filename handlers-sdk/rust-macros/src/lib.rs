//! The `#[handler]` attribute. Use it through `hookmoor-sdk`.

use proc_macro::TokenStream;
use quote::quote;
use syn::{ItemFn, Path, parse_macro_input, parse_quote};

/// Makes a function the module's handler.
///
/// `#[handler(check = f)]` also names a `fn() -> Result<(), Failure>` that runs before the module
/// or its settings go live. An error from it refuses them.
#[proc_macro_attribute]
pub fn handler(arguments: TokenStream, function: TokenStream) -> TokenStream {
    let mut check = quote!(|| Ok(()));
    let parser = syn::meta::parser(|argument| {
        if !argument.path.is_ident("check") {
            return Err(argument.error("the only argument is `check = function`"));
        }
        let path: Path = argument.value()?.parse()?;
        check = quote!(#path);
        Ok(())
    });
    parse_macro_input!(arguments with parser);
    let mut function = parse_macro_input!(function as ItemFn);
    // `std`'s print nowhere in a module. Only `#[macro_use]` can replace them for a whole crate.
    let printing = parse_quote! {
        #[allow(unused_imports)]
        use ::hookmoor_sdk::{dbg, eprint, eprintln, print, println};
    };
    function.block.stmts.insert(0, printing);
    let name = &function.sig.ident;

    quote! {
        // The SDK dictates the signature, whatever the body needs of it.
        #[allow(clippy::needless_pass_by_value, clippy::unnecessary_wraps)]
        // So that it shows in a trace.
        #[inline(never)]
        #function

        #[doc(hidden)]
        pub struct HookmoorHandler;

        impl ::hookmoor_sdk::glue::Guest for HookmoorHandler {
            fn check() -> ::core::result::Result<(), ::std::string::String> {
                ::hookmoor_sdk::glue::check(#check)
            }

            fn handle(event: ::hookmoor_sdk::glue::Event) -> ::hookmoor_sdk::glue::Outcome {
                ::hookmoor_sdk::glue::handle(event, #name)
            }
        }

        // Native linkers refuse the exports' names, and unit tests do not need them.
        #[cfg(target_arch = "wasm32")]
        ::hookmoor_sdk::bindings::export!(HookmoorHandler);
    }
    .into()
}
